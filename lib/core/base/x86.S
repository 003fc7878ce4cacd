/* SPDX-License-Identifier: MIT */
/* The x86-64 sequences that a compiler would optimise away. */
#include <cet.h>

/* The largest return predictors hold 64 entries. */
#define DEPTH 64

/* 64 KiB of code: twice the usual L1 instruction cache, and most of a branch target buffer. */
#define JUMPS 4096
#define JUMP_ALIGN 4

#define BRANCHES 1024
/* Any mix of ones and zeros. */
#define DIRECTIONS 0x9e3779b97f4a7c15

	.text
	.globl ft_x86_forget_returns
	.hidden ft_x86_forget_returns
	.type ft_x86_forget_returns, @function
ft_x86_forget_returns:
	.cfi_startproc
	mov $DEPTH, %eax
1:	dec %eax
	jz 2f
	call 1b
2:	ret
	.cfi_endproc
	.size ft_x86_forget_returns, . - ft_x86_forget_returns

	.globl ft_x86_displace_branches
	.hidden ft_x86_displace_branches
	.type ft_x86_displace_branches, @function
	.p2align 6
ft_x86_displace_branches:
	.cfi_startproc
	.rept JUMPS
	jmp 1f
	.p2align JUMP_ALIGN
1:
	.endr
	movabs $DIRECTIONS, %rax
	.rept BRANCHES
	ror $1, %rax
	jc 1f
	nop
1:
	.endr
	ret
	.cfi_endproc
	.size ft_x86_displace_branches, . - ft_x86_displace_branches

	.section .note.GNU-stack, "", @progbits
