/* SPDX-License-Identifier: MIT */
/* Spares every syscall() but an exec the time and the stack that the thunk takes. */
#include <asm/unistd.h>

#include "patch/probe.h"

	.text
	.globl	ft_gate_exec
	.hidden	ft_gate_exec
	.type	ft_gate_exec, @function
ft_gate_exec:
	.cfi_startproc
	.cfi_def_cfa_offset 16
	cmp	$__NR_execve, %edi
	je	ft_thunk_enter
	cmp	$__NR_execveat, %edi
	je	ft_thunk_enter
	pop	%r11
	.cfi_def_cfa_offset 8
	jmp	*FT_PROBE_ORIGINAL(%r11)
	.cfi_endproc
	.size	ft_gate_exec, . - ft_gate_exec

	.section .note.GNU-stack, "", @progbits
