/* SPDX-License-Identifier: MIT */
/* The sequences that x86.h describes. Not marked for shadow stacks, which ft_x86_hop() breaks. */
#include "x86.h"

#define LINE 64
#define HOPS 128
#define FEW_BRANCHES 512
#define MANY_BRANCHES 16384

	.macro begin name
	.globl \name
	.hidden \name
	.type \name, @function
	.p2align 6
\name:
	.cfi_startproc
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.text
	begin ft_x86_slide
	lea 2f(%rip), %rax
	sub %rdi, %rax
1:	jmp *%rax
	.p2align 6
	.rept FT_SLIDE_BYTES / LINE
	.rept LINE / 8 - 1
	.byte 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00
	.endr
	jmp 3f
	.p2align 6, 0xcc
3:
	.endr
2:	dec %rsi
	jnz 1b
	ret
	end ft_x86_slide

/*
 * Each line leaves by a return whose address it has changed. The guess is always
 * wrong, so the next line is fetched only when needed, and a miss costs in full.
 * The recurrence visits every line once before it comes back to the first.
 */
	begin ft_x86_hop
	.set line, 0
	.rept HOPS
	.set next, (line * 37 + 11) % HOPS
	.if next
	lea ft_x86_hop + next * LINE(%rip), %rax
	call 1f
	int3
1:	mov %rax, (%rsp)
	.endif
	ret
	.p2align 6, 0xcc
	.set line, line + 1
	.endr
	end ft_x86_hop

/* Each branch leads to the next. */
	.macro near count, align
	.p2align \align
	.rept \count
	jnz 1f
	.p2align \align
1:
	.endr
	.endm

/* Each leads three eighths of the way round, and the last of the round leads out. */
	.macro far count, align
	.p2align \align
2:
	.set slot, 0
	.rept \count
	.set next, (slot + \count * 3 / 8 + 1) % \count
	.ifeq next
	.set next, \count
	.endif
	{disp32} jnz 2b + (next << \align)
	.p2align \align
	.set slot, slot + 1
	.endr
	.endm

	begin ft_x86_many_branches
	test %rdi, %rdi
	near MANY_BRANCHES, 3
	far MANY_BRANCHES, 3
	ret
	end ft_x86_many_branches

	begin ft_x86_few_branches
	or $1, %eax
	near FEW_BRANCHES, 4
	far FEW_BRANCHES, 5
	ret
	end ft_x86_few_branches

	.section .note.GNU-stack, "", @progbits
