/* SPDX-License-Identifier: GPL-2.0 */
/* The instruction sequences that overwrite a core's state. */
#include <linux/linkage.h>

#include <asm/nospec-branch.h>
#include <asm/processor-flags.h>
#include <asm/segment.h>

#include "x86.h"

#define BRANCHES 8192
#define RETURN_SLOTS 64

	.text

/* Loads a byte from each %rdx of the %rsi at %rdi. In C, a sanitizer would add loads of its own. */
SYM_FUNC_START(ft_x86_read)
	add	%rdi, %rsi
1:	movzbl	(%rdi), %eax
	add	%rdx, %rdi
	cmp	%rsi, %rdi
	jb	1b
	lfence
	RET
SYM_FUNC_END(ft_x86_read)

/* Runs %edi blocks of eight-byte NOPs through the instruction and micro-op caches. */
SYM_FUNC_START(ft_x86_nop_slide)
	.rept	FT_NOP_BLOCKS
	.rept	FT_NOP_BLOCK_SIZE / 8
	.byte	0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00
	.endr
	dec	%edi
	jz	.Lslid
	.endr
.Lslid:
	RET
SYM_FUNC_END(ft_x86_nop_slide)

/* Runs conditional branches at distinct addresses: all taken if %edi is nonzero, else none. */
SYM_FUNC_START(ft_x86_branch_slide)
	test	%edi, %edi
	.rept	BRANCHES
	jnz	1f
	xchg	%ax, %ax
1:
	.endr
	RET
SYM_FUNC_END(ft_x86_branch_slide)

SYM_FUNC_START(ft_x86_fill_return_buffer)
	__FILL_RETURN_BUFFER(%rax, RETURN_SLOTS)
	RET
SYM_FUNC_END(ft_x86_fill_return_buffer)

/* Any change of CR4.PGE empties the TLB, of every PCID. Interrupts must be off. */
SYM_FUNC_START(ft_x86_toggle_global_pages)
	mov	%cr4, %rax
	xor	$X86_CR4_PGE, %rax
	mov	%rax, %cr4
	xor	$X86_CR4_PGE, %rax
	mov	%rax, %cr4
	RET
SYM_FUNC_END(ft_x86_toggle_global_pages)

/* Only the form with a memory operand clears the store, fill and load buffers. */
SYM_FUNC_START(ft_x86_clear_buffers)
	verw	.Lselector(%rip)
	RET
SYM_FUNC_END(ft_x86_clear_buffers)

	.section .rodata
	.balign	2
.Lselector:
	.word	__KERNEL_DS
