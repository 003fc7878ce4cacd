// SPDX-License-Identifier: MIT
/*
 * The library's eager sweep on real caches. The work reads from one of two
 * tables; what is timed is the observer's next step. The output is that of rows.h.
 */
#include <fixedtime.h>
#include <string.h>
#include <unistd.h>

#include "../leakage/rows.h"

#define USAGE "usage: leakage-sweep INTERVAL probe|reload|flush SAMPLES"
#define PAGE 4096
#define PAGES 64
#define TABLE_LINES 16
#define LARGEST_L2 (4 << 20)
#define BLOCK (128 << 10)

/* Lists with a line in each of many pages, out of order, so that no prefetcher follows them. */
struct line {
	struct line *volatile next;
};

static _Alignas(PAGE) char table_pages[PAGES][PAGE], set_pages[PAGES][PAGE];
static struct line *tables[2], *first_set;

static char filler[2 * LARGEST_L2];
static size_t filler_size;

/* All the lines lie at @offset in their pages, and so in one set of the L1D. */
static struct line *link_lines(char pages[PAGES][PAGE], size_t offset, long count)
{
	struct line *first = NULL;

	for (long i = 0; i < count; i++) {
		/* Triangular numbers visit each page once, with no constant stride. */
		struct line *line = (struct line *)&pages[i * (i + 1) / 2 % PAGES][offset];

		line->next = first;
		first = line;
	}
	return first;
}

static inline void walk(const struct line *line, int limit)
{
	while (line && limit--)
		line = line->next;
}

static void fill_first_set(void)
{
	for (int pass = 0; pass < 4; pass++)
		walk(first_set, PAGES);
}

static void push_to_l3(void)
{
	walk(tables[0], TABLE_LINES);
	walk(tables[1], TABLE_LINES);
	/* Twice each, or the L2 may let the filler pass through and keep the tables. */
	for (size_t offset = 0; offset < filler_size; offset += BLOCK) {
		ft_x86_load(filler + offset, BLOCK);
		ft_x86_load(filler + offset, BLOCK);
	}
}

static void push_to_memory(void)
{
	for (int i = 0; i < 2; i++)
		for (struct line *line = tables[i], *next; line; line = next) {
			next = line->next;
			ft_x86_evict(line, 1);
		}
}

static const struct observer {
	const char *name;
	void (*prepare)(void);
	struct line **timed;
	int lines_read; /* by the work */
} observers[] = {
	{ "probe", fill_first_set, &first_set, 1 },
	{ "reload", push_to_l3, &tables[0], TABLE_LINES },
	{ "flush", push_to_memory, &tables[0], TABLE_LINES },
	{ NULL, NULL, NULL, 0 },
};

static void lay_out(void)
{
	long ways = sysconf(_SC_LEVEL1_DCACHE_SIZE) / PAGE, l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);

	if (ways < 1 || ways > PAGES || l2 < 1)
		errx(1, "the C library does not know the sizes of this CPU's caches");
	filler_size = 2 * (size_t)(l2 < LARGEST_L2 ? l2 : LARGEST_L2);
	draw(filler, filler_size);
	tables[0] = link_lines(table_pages, 0x540, TABLE_LINES);
	tables[1] = link_lines(table_pages, 0xa40, TABLE_LINES);
	first_set = link_lines(set_pages, 0x540, ways);
}

int main(int argc, char **argv)
{
	const struct observer *observer = observers;
	struct fixed_time_interval *interval;
	struct rows rows;

	while (argc == 4 && observer->name && strcmp(observer->name, argv[2]) != 0)
		observer++;
	if (argc != 4 || !observer->name)
		errx(2, USAGE);
	if (fixed_time_lookup(argv[1], &interval))
		errx(1, "%s", fixed_time_error());
	lay_out();

	for (rows_open(&rows, argv[3]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			const struct line *timed = *observer->timed;
			uint64_t start;

			observer->prepare();
			ft_x86_drain();
			if (fixed_time_begin(interval))
				errx(1, "%s", fixed_time_error());
			walk(tables[rows.batch[i].class], observer->lines_read);
			fixed_time_end(interval);

			start = ft_x86_tsc();
			walk(timed, PAGES);
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return 0;
}
