/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * The sweep that displaces a core's caches and branch predictors. The module
 * and the library both build it from here, so that what "fixedtime selftest"
 * measures without the module is what the module runs. It is no part of the ABI.
 */
#ifndef FT_SHARED_SWEEP_H
#define FT_SHARED_SWEEP_H

/* Of near and of far jumps, 4,096 in each block; and of conditional branches, 1,024 in each. */
#define FT_SWEEP_JUMP_BLOCKS 6
#define FT_SWEEP_BRANCH_BLOCKS 8

#ifndef __ASSEMBLER__

/* Larger than any L1 data cache, and smaller than any L2. */
#define FT_SWEEP_CHUNK (128UL << 10)
#define FT_SWEEP_MAX_CHUNKS 256
#define FT_SWEEP_PAGE 4096

/* The families with an L2 of this size, such as Zen 5 and Golden Cove, have larger predictors. */
#define FT_SWEEP_LARGE_L2 (1UL << 20)

struct ft_sweep_size {
	unsigned int chunks, jump_blocks, branch_blocks;
};

/* In x86.S. Each count of blocks is at least 1, and @size is a multiple of 128. */
void ft_x86_near_jumps(unsigned int blocks);
void ft_x86_far_jumps(unsigned int blocks);
void ft_x86_branches(unsigned int blocks, unsigned long directions);
void ft_x86_read(const void *start, unsigned long size);

/* From ft_x86_near_jumps on. A calibration flushes it, to time the sweep at its slowest. */
static inline unsigned long ft_sweep_code_size(void)
{
	return (unsigned long)ft_x86_read - (unsigned long)ft_x86_near_jumps;
}

/*
 * Three times each cache, since replacement is only roughly LRU: after twice, a Zen 3
 * keeps about one line in a hundred. An L2 may omit the L1D.
 */
static inline struct ft_sweep_size ft_sweep_size_for(unsigned long l1d, unsigned long l2)
{
	unsigned long bytes = 3 * (l1d + l2);

	return (struct ft_sweep_size){
		.chunks = (bytes + FT_SWEEP_CHUNK - 1) / FT_SWEEP_CHUNK,
		.jump_blocks = FT_SWEEP_JUMP_BLOCKS / (l2 < FT_SWEEP_LARGE_L2 ? 3 : 1),
		.branch_blocks = FT_SWEEP_BRANCH_BLOCKS,
	};
}

/* A kernel or a hypervisor may merge equal pages, and they would then displace nothing. */
static inline void ft_sweep_mark_pages(char *pages, unsigned long size)
{
	for (unsigned long offset = 0; offset < size; offset += FT_SWEEP_PAGE)
		*(char **)(pages + offset) = pages + offset;
}

/* The data comes last, so that it also pushes the code out of the L2. */
static inline void ft_sweep_core(struct ft_sweep_size size, char *const *chunks)
{
	ft_x86_branches(size.branch_blocks, 0);
	ft_x86_branches(size.branch_blocks, ~0UL);
	ft_x86_far_jumps(size.jump_blocks);
	ft_x86_near_jumps(size.jump_blocks);

	/*
	 * An L2 may let a stream pass and keep the lines that were reused. A
	 * second read of each chunk misses the L1D, and makes ours the reused ones.
	 */
	for (unsigned int i = 0; i < 2 * size.chunks; i++)
		ft_x86_read(chunks[i / 2], FT_SWEEP_CHUNK);
}

#endif
#endif
