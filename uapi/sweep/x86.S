/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * The instructions of the sweep that sweep.h describes. The module and the
 * library each include this file once, with SYM_FUNC_START, SYM_FUNC_END and
 * RET defined as the kernel defines them.
 */
#include "sweep.h"

#define JUMPS_IN_BLOCK 4096
#define BRANCHES_IN_BLOCK 1024
/* Spelt out, so that the assembler shortens none. */
#define JMP_REL32 0xe9

/*
 * A block of slots, each a NOP and a jump to the slot @stride further round. An odd
 * stride reaches them all. Any byte that is skipped would cost the module unwind entries.
 */
.macro jumps stride, slot, nop:vararg
	.set	.Lthis, 0
	.rept	JUMPS_IN_BLOCK
	.set	.Lnext, (.Lthis + \stride) % JUMPS_IN_BLOCK
	.ifeq	.Lnext
	.set	.Lnext, JUMPS_IN_BLOCK
	.endif
	.set	.Lthis, .Lthis + 1
	.byte	\nop, JMP_REL32
	.long	(.Lnext - .Lthis) * \slot
	.endr
.endm

/*
 * 64 KiB. NOPs alone would displace the instruction cache too, but a Zen 3 keeps
 * its micro-op cache against a long run of code that takes no branch.
 */
.macro near_block
	jumps	1, 16, 0x66, 0x66, 0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00
.endm

/* Three pages at a jump. On a Zen 3, near jumps do not displace the targets of far ones. */
.macro far_block
	jumps	1537, 8, 0x0f, 0x1f, 0x00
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
