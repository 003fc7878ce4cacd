/* SPDX-License-Identifier: MIT */
/* The x86-64 sequences that a compiler would optimise away. */
#include <cet.h>

/* The largest return predictors hold 64 entries. */
#define DEPTH 64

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

	.section .note.GNU-stack, "", @progbits
