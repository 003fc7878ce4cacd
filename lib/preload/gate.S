/* SPDX-License-Identifier: MIT */
/* Spares the watched calls of libc the time and the stack that the thunk takes, where it can. */
#include <asm/unistd.h>

#include "patch/probe.h"
#include "reply.h"

.macro GATE name
	.globl	\name
	.hidden	\name
	.type	\name, @function
\name:
	.cfi_startproc
	.cfi_def_cfa_offset 16
.endm

.macro PASS name
	pop	%r11
	.cfi_def_cfa_offset 8
	jmp	*FT_PROBE_ORIGINAL(%r11)
	.cfi_endproc
	.size	\name, . - \name
.endm

/* Leaves the offset of the thread's hold in r11. */
.macro ENTER_IF_WATCHED
	mov	ft_hold@gottpoff(%rip), %r11
	cmpb	$0, %fs:FT_HOLD_IS_HELD(%r11)
	jne	ft_thunk_enter
.endm

.macro ENTER_IF_EXEC
	cmp	$__NR_execve, %edi
	je	ft_thunk_enter
	cmp	$__NR_execveat, %edi
	je	ft_thunk_enter
.endm

	.text
GATE	ft_gate_exec
	ENTER_IF_EXEC
PASS	ft_gate_exec

GATE	ft_gate_exec_or_hold
	ENTER_IF_EXEC
	ENTER_IF_WATCHED
PASS	ft_gate_exec_or_hold

GATE	ft_gate_hold
	ENTER_IF_WATCHED
PASS	ft_gate_hold

/* Remembers the descriptor: a request may be coming by it. */
GATE	ft_gate_read
	ENTER_IF_WATCHED
	cmp	%edi, %fs:FT_HOLD_RECENT(%r11)
	je	1f
	.irp	place, 8, 4, 0
	mov	%fs:FT_HOLD_RECENT + \place(%r11), %eax
	mov	%eax, %fs:FT_HOLD_RECENT + \place + 4(%r11)
	.endr
	mov	%edi, %fs:FT_HOLD_RECENT(%r11)
1:
PASS	ft_gate_read

	.section .note.GNU-stack, "", @progbits
