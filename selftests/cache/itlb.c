// SPDX-License-Identifier: MIT
/*
 * The instruction TLB under "cleanse = eager". Class 1 runs code in more pages than it holds,
 * and what is timed is a run through a few others. The output is that of rows.h.
 *
 * Class 0 reads the same pages as data. Merely touching so many leaves a trace that outlasts
 * the sweep on some CPUs, and would be taken for the instruction TLB's.
 */
#include <fixedtime.h>
#include <string.h>
#include <sys/mman.h>

#define BATCH 100
#include "../leakage/rows.h"

#define PAGE 4096
/* A line more than a page, or all the code would crowd into a few sets of each cache. */
#define STRIDE (PAGE + FT_CACHE_LINE)
#define WATCHED_PAGES 64
#define WORK_PAGES 4096
#define BUDGET_NS 500000
#define JMP 0xe9
#define RET 0xc3

/* Direct jumps, since calls by a pointer would also time that predictor, which no sweep covers. */
static void link_pages(char *code, size_t count)
{
	int32_t distance = STRIDE - 1 - sizeof(distance);

	for (size_t page = 0; page + 1 < count; page++) {
		code[page * STRIDE] = (char)JMP;
		memcpy(code + page * STRIDE + 1, &distance, sizeof(distance));
	}
}

static void run_pages(char *code)
{
	((void (*)(void))code)();
}

static void read_pages(const volatile char *code, size_t count)
{
	for (size_t page = 0; page < count; page++)
		(void)code[page * STRIDE];
}

int main(int argc, char **argv)
{
	struct fixed_time_options options = {
		.size = sizeof(options),
		.flags = FIXED_TIME_CLEANSE_EAGERLY | FIXED_TIME_KEEP_BUDGET,
		.budget_ns = BUDGET_NS,
	};
	size_t bytes = (size_t)(WATCHED_PAGES + WORK_PAGES) * STRIDE;
	char *code = mmap(NULL, bytes, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct fixed_time_interval *interval;
	char *work;
	struct rows rows;

	if (argc != 2)
		errx(2, "usage: leakage-itlb SAMPLES");
	if (code == MAP_FAILED)
		err(1, "mmap");
	madvise(code, bytes, MADV_NOHUGEPAGE);
	memset(code, RET, bytes);
	work = code + (size_t)WATCHED_PAGES * STRIDE;
	link_pages(code, WATCHED_PAGES);
	link_pages(work, WORK_PAGES);
	if (fixed_time_create("itlb", &options, &interval))
		errx(1, "%s", fixed_time_error());

	for (rows_open(&rows, argv[1]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			uint64_t start;

			run_pages(code);
			if (fixed_time_begin(interval))
				errx(1, "%s", fixed_time_error());
			if (rows.batch[i].class)
				run_pages(work);
			else
				read_pages(work, WORK_PAGES);
			fixed_time_end(interval);

			start = ft_x86_tsc();
			run_pages(code);
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return 0;
}
