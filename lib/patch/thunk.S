/* SPDX-License-Identifier: MIT */
/*
 * The one thunk that every probed function goes through.
 *
 * It keeps every register, not only those of the ABI: a compiler that sees a
 * static function's body lets callers hold values in whichever registers the
 * body leaves alone. It uses plain moves, because the time of XRSTOR follows
 * the state that the work left.
 */
#include "probe.h"

#define LOW_VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define HIGH_VECTORS 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
#define MASKS 0, 1, 2, 3, 4, 5, 6, 7

/* The vector area, as the two subroutines see it above their return address. */
#define VECTOR(n) (8 + 64 * n)(%rsp)
#define MASK(n) (8 + 64 * 32 + 8 * n)(%rsp)
#define VECTOR_AREA (64 * 33)

/* struct ft_call, from the frame pointer. */
#define CALL -80
#define CALL_RBX -8
#define CALL_PROBE 8

#define DW_CFA_expression 0x10
#define DW_OP_breg_rbx 0x73
#define DW_REG_RBX 3
#define DW_REG_RIP 16
#define DW_EH_PE_pcrel_sdata4 0x1b

	.bss
	.globl	ft_thunk_vectors
	.hidden	ft_thunk_vectors
ft_thunk_vectors:
	.byte	0

/*
 * Loading whole YMM or ZMM registers slows later SSE code on Intel, so only
 * the low 128 bits are restored until a call is seen to need more. The flag
 * never clears: a choice made anew for each call would follow the work.
 */
upper_halves_used:
	.byte	0

	.text

/* Builds struct ft_call below the return address and one more word, and saves the vectors. */
.macro SAVE
	push	%rbp
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp, 0
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	.irp	register, rbx, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi
	push	%\register
	.endr
	sub	$VECTOR_AREA, %rsp
	and	$-64, %rsp
	call	save_vectors
.endm

/* Undoes SAVE for all but rbx. */
.macro RESTORE
	call	restore_registers
	leave
	.cfi_def_cfa %rsp, 16
	.cfi_restore %rbp
.endm

	.p2align 6
	.type	save_vectors, @function
save_vectors:
	.cfi_startproc
	cmpb	$FT_VECTORS_AVX, ft_thunk_vectors(%rip)
	ja	.Lsave_avx512
	je	.Lsave_avx
	.irp	n, LOW_VECTORS
	movaps	%xmm\n, VECTOR(\n)
	.endr
	ret

.Lsave_avx:
	.irp	n, LOW_VECTORS
	vmovaps	%ymm\n, VECTOR(\n)
	vorps	%ymm\n, %ymm0, %ymm0
	.endr
	vextractf128 $1, %ymm0, %xmm0
	vptest	%xmm0, %xmm0
	jmp	.Lnote_upper_halves

.Lsave_avx512:
	.irp	n, MASKS
	kmovq	%k\n, MASK(\n)
	.endr
	.irp	n, HIGH_VECTORS
	vmovaps	%zmm\n, VECTOR(\n)
	.endr
	.irp	n, LOW_VECTORS
	vmovaps	%zmm\n, VECTOR(\n)
	vporq	%zmm\n, %zmm0, %zmm0
	.endr
	vptestmq %zmm0, %zmm0, %k0
	kmovw	%k0, %eax
	test	$0xfc, %al

.Lnote_upper_halves:
	vzeroupper
	jz	1f
	cmpb	$0, upper_halves_used(%rip)
	jne	1f
	movb	$1, upper_halves_used(%rip)
1:	ret
	.cfi_endproc
	.size	save_vectors, . - save_vectors

	.type	restore_registers, @function
restore_registers:
	.cfi_startproc
	.set	offset, CALL
	.irp	register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
	mov	offset(%rbp), %\register
	.set	offset, offset + 8
	.endr

	cmpb	$FT_VECTORS_AVX, ft_thunk_vectors(%rip)
	jb	.Lrestore_sse
	je	.Lrestore_avx
	.irp	n, MASKS
	kmovq	MASK(\n), %k\n
	.endr
	.irp	n, HIGH_VECTORS
	vmovaps	VECTOR(\n), %zmm\n
	.endr
	cmpb	$0, upper_halves_used(%rip)
	je	.Lrestore_low_halves
	.irp	n, LOW_VECTORS
	vmovaps	VECTOR(\n), %zmm\n
	.endr
	ret

.Lrestore_avx:
	cmpb	$0, upper_halves_used(%rip)
	je	.Lrestore_low_halves
	.irp	n, LOW_VECTORS
	vmovaps	VECTOR(\n), %ymm\n
	.endr
	ret

.Lrestore_low_halves:
	vzeroupper
.Lrestore_sse:
	.irp	n, LOW_VECTORS
	movaps	VECTOR(\n), %xmm\n
	.endr
	ret
	.cfi_endproc
	.size	restore_registers, . - restore_registers

/* A stub jumps here, having pushed its probe on top of the return address. */
	.globl	ft_thunk_enter
	.hidden	ft_thunk_enter
	.type	ft_thunk_enter, @function
ft_thunk_enter:
	.cfi_startproc
	.cfi_def_cfa_offset 16
	SAVE
	lea	CALL(%rbp), %rdi
	call	ft_frame_open
	test	%rax, %rax
	jz	.Lunfollowed
	.cfi_remember_state
	mov	%rax, %rbx
	.cfi_offset %rbx, CALL_RBX - 24
	RESTORE
	add	$16, %rsp
	jmp	call_original

.Lunfollowed:
	.cfi_restore_state
	mov	CALL_PROBE(%rbp), %rax
	mov	FT_PROBE_ORIGINAL(%rax), %rax
	mov	%rax, CALL_PROBE(%rbp)
	RESTORE
	add	$8, %rsp
	.cfi_def_cfa_offset 8
	jmp	*-8(%rsp)
	.cfi_endproc
	.size	ft_thunk_enter, . - ft_thunk_enter

/*
 * The caller's return address has left the stack, so this call puts ours in
 * its place and the function finds its stack arguments where they belong.
 *
 * Unwinders tell frames apart by their CFA, and this frame has no size. It
 * claims eight bytes, and states the caller's stack pointer separately.
 */
	.type	call_original, @function
call_original:
	.cfi_startproc
	.cfi_personality DW_EH_PE_pcrel_sdata4, ft_frame_personality
	.cfi_def_cfa %rsp, 8
	.cfi_val_offset %rsp, -8
	.cfi_escape DW_CFA_expression, DW_REG_RIP, 2, DW_OP_breg_rbx, FT_FRAME_RETURN
	.cfi_escape DW_CFA_expression, DW_REG_RBX, 2, DW_OP_breg_rbx, FT_FRAME_RBX
	call	*FT_FRAME_ORIGINAL(%rbx)
	.globl	ft_thunk_return
	.hidden	ft_thunk_return
ft_thunk_return:
	push	FT_FRAME_RETURN(%rbx)
	.cfi_adjust_cfa_offset 8
	push	FT_FRAME_RBX(%rbx)
	.cfi_endproc
	.size	call_original, . - call_original

/* An ordinary frame again, with no personality: the call is ending already. */
	.type	thunk_leave, @function
thunk_leave:
	.cfi_startproc
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	SAVE
	/* A rehearsal inside the pad, in case the work evicted the way out from the caches. */
	call	restore_registers
	mov	%rbx, %rdi
	call	ft_frame_return
	mov	%rax, CALL_RBX(%rbp)
	RESTORE
	pop	%rbx
	.cfi_def_cfa_offset 8
	.cfi_restore %rbx
	/* That slot now lies in the red zone, which signals leave alone. */
	cmpq	$0, CALL_RBX - 16(%rsp)
	je	1f
	jmp	*CALL_RBX - 16(%rsp)
1:	ret
	.cfi_endproc
	.size	thunk_leave, . - thunk_leave

	.section .note.GNU-stack, "", @progbits
