// SPDX-License-Identifier: MIT
/* Times a loop of 1 or 200 turns under the scope macro, the C++ guard, a C++ call, or nothing. */
#include <fixedtime.h>
#include <string.h>

#include "../leakage/rows.h"
#include "scope.h"

static uint64_t plain(uint64_t turns)
{
	return churn(turns);
}

static uint64_t in_scope(uint64_t turns)
{
	uint64_t result;

	FIXED_TIME_SCOPE("loop");
	FIXED_TIME_KEEP(turns);
	result = churn(turns);
	FIXED_TIME_KEEP(result);
	return result;
}

int main(int argc, char **argv)
{
	static const char *const names[] = { "none", "scope", "guard", "call" };
	static uint64_t (*const ways[])(uint64_t) = { plain, in_scope, under_guard, through_call };
	uint64_t (*volatile way)(uint64_t) = NULL;
	static struct rows rows;

	for (int i = 0; argc == 3 && i < 4; i++)
		if (!strcmp(argv[1], names[i]))
			way = ways[i];
	if (!way)
		errx(2, "usage: leakage-scope none|scope|guard|call SAMPLES");

	for (rows_open(&rows, argv[2]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			uint64_t turns = 1 + 199 * rows.batch[i].class, start = ft_x86_tsc();

			way(turns);
			rows.batch[i].ticks = (uint32_t)(ft_x86_tsc() - start);
		}
	}
	return 0;
}
