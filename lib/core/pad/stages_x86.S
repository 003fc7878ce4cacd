/* SPDX-License-Identifier: MIT */
/* Runs the armed stages. It keeps every register, so that a hook's thunk can end with it. */
#include <cet.h>

#include "stages.h"

.macro SAVE register
	push	\register
	.cfi_adjust_cfa_offset 8
.endm

.macro RESTORE register
	pop	\register
	.cfi_adjust_cfa_offset -8
.endm

/* Three cycles each: longer than a mispredicted branch, the return, and a few more of either. */
#define SHADOW 24

/*
 * Moves the point on, and spends the stage's random delay in the loop of ft_x86_delay().
 * A loop adds little to the predictor's history, so first branch on each random bit.
 */
.macro DELAY
	movzbl	%cl, %eax
	mov	%eax, %edx
	.rept	8
	ror	$1, %edx
	jc	3f
	nop
3:
	.endr
	shr	$8, %rcx
	and	$FT_DELAY_MASK, %eax
	add	$FT_DELAY_MIN, %eax
	add	%rdi, %rsi
	.p2align 4
1:	dec	%eax
	jz	2f
	dec	%eax
	jnz	1b
2:
.endm

	.text
	.globl	ft_stages_return, ft_stages_run
	.hidden	ft_stages_return
	.type	ft_stages_return, @function
	.type	ft_stages_run, @function
	.p2align 6
ft_stages_return:
	.cfi_startproc
	mov	%edi, %eax
ft_stages_run:
	_CET_ENDBR
	.irp	register, rax, rcx, rdx, rsi, rdi, r8
	SAVE	%\register
	.endr
	mov	ft_armed_stages@gottpoff(%rip), %rax
	mov	%fs:FT_ARMED_POINT(%rax), %rsi
	mov	%fs:FT_ARMED_GAP(%rax), %rdi
	mov	%fs:FT_ARMED_NOISE(%rax), %rcx
	movq	$0, %fs:FT_ARMED_POINT(%rax)
	test	%rsi, %rsi
	jz	.Lleave
#if FT_STAGES
	mov	$FT_STAGES - 1, %r8d
	jmp	.Lnext

	.p2align 6
.Lstage:
	DELAY
.Lspin:
	lfence
	rdtsc
	lfence
	shl	$32, %rdx
	or	%rdx, %rax
	cmp	%rsi, %rax
	jb	.Lspin
.Lnext:
	dec	%r8d
	jns	.Lstage

	/*
	 * The work has trained predictor entries that the way out may share. So in the
	 * last stage each reading starts a chain of multiplications. The spin's branch,
	 * the return and the caller's first instructions run in its shadow, rightly
	 * predicted or not, and none retires until it ends.
	 */
	DELAY
.Llast_spin:
	lfence
	rdtsc
	shl	$32, %rdx
	or	%rdx, %rax
	mov	%eax, %edx
	.rept	SHADOW
	imul	%edx, %edx
	.endr
	cmp	%rsi, %rax
	jb	.Llast_spin
#endif

.Lleave:
	.irp	register, r8, rdi, rsi, rdx, rcx, rax
	RESTORE	%\register
	.endr
	ret
	.cfi_endproc
	.size	ft_stages_return, . - ft_stages_return
	.size	ft_stages_run, . - ft_stages_run

	.section .note.GNU-stack, "", @progbits
