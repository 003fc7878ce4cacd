// SPDX-License-Identifier: MIT
/*
 * One probe for each step by which the pad evens out a call's ends. Class 1's work disturbs
 * what that step restores, and the probe times its next use. The output is that of rows.h.
 */
#include <string.h>
#include <sys/mman.h>

#define BATCH 50
#include "core/nest.h"
#include "core/report/status.h"
#include "rows.h"

#define PAGES 64
#define STACK_BYTES 256
#define CODE_BYTES 256
#define L1_BYTES 16384
#define FRAMES 16
#define DEEPER_THAN_ANY_PREDICTOR 100

static struct fixed_time_interval *interval;
static struct ft_request request;
static char *memory;

static void begin(void)
{
	if (ft_nest_open(interval, &request))
		errx(1, "%s", fixed_time_error());
}

/* Each waits for the last, in an order that no prefetcher follows. @count is a power of two. */
static uint64_t time_loads(const char *first, size_t count, size_t stride)
{
	uint64_t start = ft_x86_tsc(), zero = 0;

	for (size_t i = 0; i < count; i++) {
		zero = *(const volatile uint8_t *)(first + zero +
						   (i * (i + 1) / 2 & (count - 1)) * stride);
		__asm__("shr $8, %0" : "+r"(zero));
	}
	return ft_x86_tsc() - start;
}

/* The pages were never written, so they are all one line of cache, and only the TLB differs. */
static uint64_t translations(uint32_t class)
{
	for (size_t page = PAGES; page < 128 * PAGES; page++)
		ft_x86_load(memory + page * FT_L1_WAY_SIZE, 1);
	begin();
	time_loads(memory, class * PAGES, FT_L1_WAY_SIZE);
	fixed_time_end(interval);
	return time_loads(memory, PAGES, FT_L1_WAY_SIZE);
}

static uint64_t stack(uint32_t class)
{
	_Alignas(FT_CACHE_LINE) char frame[STACK_BYTES];

	memset(frame, 1, sizeof(frame));
	begin();
	ft_x86_evict(frame, class * sizeof(frame));
	fixed_time_end(interval);
	return time_loads(frame, sizeof(frame) / FT_CACHE_LINE, FT_CACHE_LINE);
}

static uint64_t code(uint32_t class)
{
	const char *ahead = (const char *)__builtin_return_address(0) + FT_CACHE_LINE;

	begin();
	ft_x86_evict(ahead, class * CODE_BYTES);
	ft_nest_close(interval, __builtin_return_address(0));
	ft_stages_run();
	return time_loads(ahead, CODE_BYTES / FT_CACHE_LINE, FT_CACHE_LINE);
}

static void __attribute__((noinline)) recurse(uint32_t depth)
{
	if (depth)
		recurse(depth - 1);
	__asm__ volatile("");
}

static uint64_t __attribute__((noinline)) call_from_depth(uint32_t depth, uint32_t class)
{
	uint64_t ended;

	if (depth) {
		ended = call_from_depth(depth - 1, class);
		__asm__ volatile("" : "+r"(ended));
		return ended;
	}
	begin();
	recurse(class * DEEPER_THAN_ANY_PREDICTOR);
	fixed_time_end(interval);
	return ft_x86_tsc();
}

static uint64_t returns(uint32_t class)
{
	uint64_t ended = call_from_depth(FRAMES, class);

	return ft_x86_tsc() - ended;
}

/* Both classes leave the lines in the L2. They differ in what they read last. */
static uint64_t l1(uint32_t class)
{
	if (!memory[0])
		memset(memory, 1, 6 * L1_BYTES);
	begin();
	for (int pass = 0; pass < 2; pass++)
		ft_x86_load(memory, 6 * L1_BYTES);
	ft_x86_load(memory + !class * L1_BYTES, L1_BYTES);
	fixed_time_end(interval);
	return time_loads(memory, L1_BYTES / FT_CACHE_LINE, FT_CACHE_LINE);
}

/* Every begin counts itself in the status page. */
static uint64_t next_begin(uint32_t class)
{
	uint64_t start;

	begin();
	ft_x86_evict(&ft_status->calls[ft_self.shard][interval->index], class);
	fixed_time_end(interval);
	start = ft_x86_tsc();
	begin();
	fixed_time_end(interval);
	return ft_x86_tsc() - start;
}

static const struct {
	const char *name;
	uint64_t (*ticks)(uint32_t class);
} probes[] = {
	{ "translations", translations }, { "stack", stack }, { "code", code },
	{ "returns", returns },		  { "l1", l1 },	      { "next-begin", next_begin },
};

int main(int argc, char **argv)
{
	struct fixed_time_options options = { .size = sizeof(options),
					      .flags = FIXED_TIME_KEEP_BUDGET };
	uint64_t (*probe)(uint32_t class) = NULL;
	struct rows rows;

	for (size_t i = 0; argc == 5 && i < FT_ARRAY_SIZE(probes); i++)
		if (!strcmp(argv[1], probes[i].name))
			probe = probes[i].ticks;
	if (!probe)
		errx(2, "usage: exits PROBE BUDGET-NS plain|interpreted SAMPLES");
	options.budget_ns = strtoull(argv[2], NULL, 10);
	request.is_interpreted = !strcmp(argv[3], "interpreted");
	memory = mmap(NULL, 128 * PAGES * FT_L1_WAY_SIZE, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED || fixed_time_create("exits", &options, &interval))
		errx(1, "cannot start: %s", fixed_time_error());
	madvise(memory, 128 * PAGES * FT_L1_WAY_SIZE, MADV_NOHUGEPAGE);
	for (rows_open(&rows, argv[4]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			rows.batch[i].ticks = probe(rows.batch[i].class);
			/* The code probe evicts what follows its call, and nothing runs that. */
			__asm__ volatile("jmp 1f; .skip 512, 0xcc; 1:");
		}
	}
	return 0;
}
