/* SPDX-License-Identifier: MIT */
/* The x86-64 sequences that a compiler would optimise away. */
#include <cet.h>

/* The largest return predictors hold 64 entries. */
#define DEPTH 64

/* Any mix of ones and zeros. */
#define DIRECTIONS 0x9e3779b97f4a7c15

#define SYM_FUNC_START(name) \
	.p2align 6; .globl name; .hidden name; .type name, @function; name: .cfi_startproc
#define SYM_FUNC_END(name) .cfi_endproc; .size name, . - name
#define RET ret

	.text
SYM_FUNC_START(ft_x86_forget_returns)
	mov $DEPTH, %eax
1:	dec %eax
	jz 2f
	call 1b
2:	ret
SYM_FUNC_END(ft_x86_forget_returns)

SYM_FUNC_START(ft_x86_displace_branches)
	mov $1, %edi
	call ft_x86_near_jumps
	mov $1, %edi
	movabs $DIRECTIONS, %rsi
	jmp ft_x86_branches
SYM_FUNC_END(ft_x86_displace_branches)

/* A section of its own, so that the linker does not put all this amid the pad's code. */
	.section .sweep, "ax", @progbits
#include <sweep/x86.S>

	.section .note.GNU-stack, "", @progbits
