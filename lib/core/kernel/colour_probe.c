// SPDX-License-Identifier: MIT
/* The sampling loop of the self-test that asks whether colours partition this machine's cache. */
#include "core/base/clock.h"
#include "colour.h"
#include "core/base/x86.h"

#define LINES_PER_PAGE (FIXEDTIME_PAGE_SIZE / FT_CACHE_LINE)
/* Replacement policies shield used lines from a single scan. */
#define SWEEPS 3

static void **line_at(char *const *pages, size_t line)
{
	return (void **)(pages[line / LINES_PER_PAGE] + line % LINES_PER_PAGE * FT_CACHE_LINE);
}

/* Sattolo's shuffle: one cycle through every line, in an order that no prefetcher follows. */
static void link_lines(char *const *pages, size_t lines)
{
	uint64_t state = 1;

	for (size_t line = 0; line < lines; line++)
		*line_at(pages, line) = line_at(pages, line);
	for (size_t line = lines - 1; line > 0; line--) {
		void **here = line_at(pages, line), **there, *next = *here;

		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		there = line_at(pages, (state >> 33) % line);
		*here = *there;
		*there = next;
	}
}

static uint64_t follow_lines(void *first, size_t lines)
{
	uint64_t start = ft_clock_monotonic();

	for (void *at = first; lines; lines--)
		at = *(void *volatile *)at;
	return ft_clock_monotonic() - start;
}

uint64_t ft_probe_reload(char *const *kept, size_t kept_count, char *const *swept,
			 size_t swept_count, bool flush, void (*meanwhile)(void))
{
	size_t lines = kept_count * LINES_PER_PAGE;

	if (!lines)
		return 0;
	link_lines(kept, lines);
	follow_lines(kept[0], 2 * lines);
	for (size_t page = 0; page < SWEEPS * swept_count; page++)
		ft_x86_load(swept[page % swept_count], FIXEDTIME_PAGE_SIZE);
	if (meanwhile)
		meanwhile();
	for (size_t page = 0; flush && page < kept_count; page++)
		ft_x86_evict(kept[page], FIXEDTIME_PAGE_SIZE);
	ft_x86_drain();
	return follow_lines(kept[0], lines);
}
