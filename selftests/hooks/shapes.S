/* SPDX-License-Identifier: MIT */
/* The functions of libsubject whose first instructions are hard to move, or cannot be. */

.macro FUNCTION name, alignment=4
	.p2align \alignment
	.globl	\name
	.type	\name, @function
\name:
	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size	\name, . - \name
.endm

	.data
answer:	.quad	42

	.text
FUNCTION subject_tiny
	xor	%eax, %eax
	ret
END subject_tiny

FUNCTION subject_touches_nothing
	ret
END subject_touches_nothing

FUNCTION subject_calls_first
	push	%rax
	.cfi_adjust_cfa_offset 8
	xchg	%ax, %ax
	call	*%rdi
	pop	%rax
	.cfi_adjust_cfa_offset -8
	ret
END subject_calls_first

FUNCTION subject_branches_first
	test	%edi, %edi
	jz	1f
	mov	$1, %eax
	ret
1:	mov	$2, %eax
	ret
END subject_branches_first

FUNCTION subject_loads_first
	cmpq	$42, answer(%rip)
	sete	%al
	movzbl	%al, %eax
	ret
END subject_loads_first

FUNCTION subject_cramped
	ret
END subject_cramped

FUNCTION subject_next_to_cramped, 0
	ret
END subject_next_to_cramped

FUNCTION subject_loops_first
	xor	%eax, %eax
1:	dec	%rdi
	jnz	1b
	ret
END subject_loops_first

FUNCTION subject_cold_part
	.cfi_def_cfa_offset 16
	pop	%rax
	.cfi_def_cfa_offset 8
	ret
END subject_cold_part

FUNCTION subject_entered_from_near
	xor	%eax, %eax
.Lnear:	add	%rdi, %rax
	ret
END subject_entered_from_near

FUNCTION subject_entered_from_far
	xor	%eax, %eax
.Lfar:	add	%rdi, %rax
	ret
END subject_entered_from_far

FUNCTION subject_enters_others
	jz	.Lnear
	.nops	256
	jmp	.Lfar
END subject_enters_others

.irp place, in_an_immediate, in_a_displacement, after_a_function
FUNCTION subject_aimed_at_\place
.L\place:
	.nops	8
	ret
END subject_aimed_at_\place
.endr

/* Each holds the opcode of a jump or a call, and a distance that ends two bytes into a function. */
FUNCTION subject_looks_like_branches
	.nops	256
	.byte	0x48, 0xb8, 0, 0, 0, 0xe9 /* movabs $imm64, %rax */
	.long	.Lin_an_immediate + 2 - . - 4
	.byte	0x8b, 0x84, 0xe8 /* mov disp32(%rax,%rbp,8), %eax */
	.long	.Lin_a_displacement + 2 - . - 4
	ret
END subject_looks_like_branches
	.byte	0x8b, 0x84, 0xe9
	.long	.Lafter_a_function + 2 - . - 4

	.section .note.GNU-stack, "", @progbits
