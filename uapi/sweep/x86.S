/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * The instructions of the sweep that sweep.h describes. The module and the
 * library each include this file once, with SYM_FUNC_START, SYM_FUNC_END and
 * RET defined as the kernel defines them.
 */
#include "sweep.h"

#define JUMPS_IN_BLOCK 4096
#define BRANCHES_IN_BLOCK 1024

/* Odd, so that the jumps reach every slot of a block, and three pages long. */
#define FAR_STRIDE 1537
#define FAR_SLOT 8

/*
 * 64 KiB. NOPs would displace the instruction cache too, but a Zen 3 keeps its
 * micro-op cache against any amount of code that takes no branch.
 */
.macro near_block
	.rept	JUMPS_IN_BLOCK
	jmp	1f
	.p2align 4
1:
	.endr
.endm

/* A Zen 3 stores the targets of far jumps apart, and no number of near ones displaces them. */
.macro far_block
	.p2align 3
2:
	.set	.Lslot, 0
	.rept	JUMPS_IN_BLOCK
	.set	.Lslot, .Lslot + 1
	.set	.Lnext, (.Lslot - 1 + FAR_STRIDE) % JUMPS_IN_BLOCK
	.ifeq	.Lnext
	.set	.Lnext, JUMPS_IN_BLOCK
	.endif
	/* A jmp, spelt out so that every slot has one length. */
	.byte	0xe9
	.long	(.Lnext - .Lslot + 1) * FAR_SLOT - 5
	.byte	0x0f, 0x1f, 0x00
	.endr
.endm

/* Runs %edi blocks. Each is a function, since objtool recurses for every jump within one. */
.macro blocks block, name, count
SYM_FUNC_START(\name)
	\block
	.if	\count > 1
	dec	%edi
	jnz	\name\()_
	.endif
	RET
SYM_FUNC_END(\name)
	.if	\count > 1
	blocks	\block, \name\()_, (\count-1)
	.endif
.endm

	blocks	near_block, ft_x86_near_jumps, FT_SWEEP_JUMP_BLOCKS
	blocks	far_block, ft_x86_far_jumps, FT_SWEEP_JUMP_BLOCKS

SYM_FUNC_START(ft_x86_branches)
	.rept	FT_SWEEP_BRANCH_BLOCKS
	.rept	BRANCHES_IN_BLOCK
	ror	$1, %rsi
	jc	1f
	nop
1:
	.endr
	dec	%edi
	jz	.Lbranched
	.endr
.Lbranched:
	RET
SYM_FUNC_END(ft_x86_branches)

/* Last, for ft_sweep_code_size(). In C, a sanitizer would add loads of its own. */
SYM_FUNC_START(ft_x86_read)
	add	%rdi, %rsi
1:	movzbl	(%rdi), %eax
	movzbl	64(%rdi), %eax
	add	$128, %rdi
	cmp	%rsi, %rdi
	jb	1b
	lfence
	RET
SYM_FUNC_END(ft_x86_read)
