// SPDX-License-Identifier: MIT
/*
 * The channels of one core. In each, class 1 displaces what the observer has
 * primed, and class 0 leaves it alone.
 */
#include "channels.h"

#include <string.h>
#include <sweep/sweep.h>
#include <sys/mman.h>

#include "core/base/x86.h"
#include "x86.h"

#define PAGE 4096

/* Offsets in a page select a set of the L1D. These are far apart. */
#define QUIET_OFFSET 0x100
#define WATCHED_OFFSET 0x900
#define WATCHED_LINES 24
/* Has no factor in common with that, and keeps a page's lines from being neighbours. */
#define LINE_STEP 7
/* With more, a prefetcher fetches the rest of a page in some probes and not in others. */
#define SPARSE_LINES 3

/* As large as any L1D, so that both classes displace that, and smaller than any L2. */
#define BLOCK (64 << 10)

/* More than the first level of any TLB holds, and fewer than the second. */
#define WATCHED_PAGES 256
/* Twice the largest second level. */
#define WORK_PAGES 8192

#define SHORT_DELAY 100
#define LONG_DELAY 20000
#define SHORT_SLIDE 1024

struct line {
	struct line *volatile next;
};

static struct line *watched;
static const volatile char *zeros;
static char *blocks;
static size_t block_count, watched_pages, lines_in_page;

static char *map_pages(size_t count, int protection)
{
	char *pages = mmap(NULL, count * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	/* A kernel that refuses this has no huge pages. */
	madvise(pages, count * PAGE, MADV_NOHUGEPAGE);
	return pages;
}

static struct line *line_at(char *first, size_t index)
{
	return (struct line *)(first + index / lines_in_page * PAGE +
			       index * LINE_STEP % WATCHED_LINES * FT_CACHE_LINE);
}

/* Sattolo's shuffle, cut open: a list in an order that no prefetcher follows. */
static struct line *link_lines(char *first)
{
	size_t count = watched_pages * lines_in_page;
	uint64_t state = 1;
	struct line *head;

	for (size_t i = 0; i < count; i++)
		line_at(first, i)->next = line_at(first, i);
	for (size_t i = count - 1; i > 0; i--) {
		struct line *here = line_at(first, i), *there, *next = here->next;

		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		there = line_at(first, (state >> 33) % i);
		here->next = there->next;
		there->next = next;
	}
	head = line_at(first, 0)->next;
	line_at(first, 0)->next = NULL;
	return head;
}

/* Both classes use the same pages, so that the TLB cannot tell them apart. */
static bool lay_out_lines(size_t bytes)
{
	size_t work_pages = 2 * bytes / PAGE;
	char *pages;

	lines_in_page = SPARSE_LINES;
	watched_pages = bytes / PAGE * 7 / 8 * WATCHED_LINES / SPARSE_LINES;
	pages = map_pages(watched_pages + work_pages, PROT_READ | PROT_WRITE);
	if (!pages || !watched_pages)
		return false;
	blocks = pages;
	block_count = work_pages;
	ft_sweep_mark_pages(blocks, work_pages * PAGE);
	watched = link_lines(pages + work_pages * PAGE + WATCHED_OFFSET);
	return true;
}

static void walk(const struct line *line)
{
	while (line)
		line = line->next;
}

static void observe_lines(void)
{
	walk(watched);
}

/* In a set that neither class fills. Page walks would only add noise to the probe. */
static void touch_watched_pages(void)
{
	for (size_t page = 0; page < watched_pages; page++)
		ft_x86_load(blocks + (block_count + page) * PAGE, 1);
}

/*
 * Twice, since some caches keep reused lines against a single pass. The loads
 * overlap, since a busy SMT sibling wears the L1D away in a few microseconds.
 */
static void work_on_lines(size_t class)
{
	const char *first = blocks + QUIET_OFFSET + class * (WATCHED_OFFSET - QUIET_OFFSET);

	for (int pass = 0; pass < 2; pass++)
		for (size_t page = 0; page < block_count; page++)
			ft_x86_load(first + page * PAGE, (size_t)WATCHED_LINES * FT_CACHE_LINE);
}

/* Some L2s hash the offset in a page, so here the classes differ in how much they read. */
static bool lay_out_blocks(size_t bytes)
{
	char *pages;

	lines_in_page = WATCHED_LINES;
	watched_pages = bytes / PAGE / 2;
	block_count = 2 * bytes / BLOCK;
	pages = map_pages(watched_pages + block_count * BLOCK / PAGE, PROT_READ | PROT_WRITE);
	if (!pages || !block_count)
		return false;
	watched = link_lines(pages + WATCHED_OFFSET);
	blocks = pages + watched_pages * PAGE;
	ft_sweep_mark_pages(blocks, block_count * BLOCK);
	return true;
}

static void work_on_blocks(size_t class)
{
	for (size_t i = 0; i < 2 * block_count; i++)
		ft_x86_load(blocks + i / 2 * class * BLOCK, BLOCK);
}

static void work_on_slide(size_t class)
{
	static const size_t bytes[] = { SHORT_SLIDE, FT_SLIDE_BYTES };

	ft_x86_slide(bytes[class], 2);
}

/* Pages that are only read are all the kernel's page of zeros, and take one line of the caches. */
static bool lay_out_pages(size_t bytes __attribute__((unused)))
{
	zeros = map_pages(WATCHED_PAGES + WORK_PAGES, PROT_READ);
	return zeros;
}

/* Each address waits for the load before it, so that the misses cannot overlap. */
static void read_pages(const volatile char *at, size_t count, size_t stride)
{
	while (count--)
		at += stride + *at;
}

static void observe_pages(void)
{
	read_pages(zeros, WATCHED_PAGES, PAGE);
}

static void work_on_pages(size_t class)
{
	read_pages(zeros + (size_t)WATCHED_PAGES * PAGE, WORK_PAGES, class * PAGE);
}

static void delay(size_t class)
{
	ft_x86_delay(SHORT_DELAY + class * (LONG_DELAY - SHORT_DELAY));
}

static const struct ft_channel channels[] = {
	{ "time", NULL, NULL, delay, NULL },
	{ "l1d", lay_out_lines, observe_lines, work_on_lines, touch_watched_pages },
	{ "l1i", NULL, ft_x86_hop, work_on_slide, NULL },
	{ "l2", lay_out_blocks, observe_lines, work_on_blocks, NULL },
	{ "branches", NULL, ft_x86_few_branches, ft_x86_many_branches, NULL },
	{ "tlb", lay_out_pages, observe_pages, work_on_pages, NULL },
};

const struct ft_channel *ft_channel_find(const char *name)
{
	for (size_t i = 0; i < sizeof(channels) / sizeof(*channels); i++)
		if (!strcmp(channels[i].name, name))
			return &channels[i];
	return NULL;
}
