/* SPDX-License-Identifier: GPL-2.0 */
/* The instruction sequences that overwrite a core's state. */
#include <linux/linkage.h>

#include <asm/nospec-branch.h>
#include <asm/processor-flags.h>
#include <asm/segment.h>

#define RETURN_SLOTS 64

	.text

#include "../uapi/sweep/x86.S"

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
