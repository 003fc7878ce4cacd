/* SPDX-License-Identifier: MIT */
/* How a guest program signals the plugin: a long NOP with a displacement that nothing else uses. */
#ifndef MARKER_H
#define MARKER_H

enum marker {
	MARKER_MODEL_ON,
	MARKER_MODEL_OFF,
	MARKER_CLOCK_START,
	MARKER_CLOCK_STOP, /* reports the time of this core's user data accesses since the start */
	MARKER_COUNT,
};

/* The two halves of "nopl displacement(%rax,%rax)". */
#define MARKER_OPCODE 0x00841f0f
#define MARKER_BASE 0x4654c3a0

/* Aligned, so that it never straddles two pages. */
#define mark(marker)                                                       \
	__asm__ volatile(".p2align 3; .long %c0, %c1"                      \
			 :                                                 \
			 : "i"(MARKER_OPCODE), "i"(MARKER_BASE + (marker)) \
			 : "memory")

#endif
