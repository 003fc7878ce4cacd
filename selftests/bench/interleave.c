// SPDX-License-Identifier: MIT
/* Gives each method short turns in random order, and times every call from one site. */
#include "interleave.h"

#include <unistd.h>

#include "../leakage/rows.h"

#define TURN_NS 4000000
#define MIN_TURN_CALLS 12
#define CALIBRATION_NS 20000000

struct row {
	uint8_t method, class, late, step;
	float ns;
};

struct turn {
	uint8_t index, record;
};

bool took_public_step;

double ticks_per_ns(void)
{
	static double rate;
	uint64_t first_ns, first_tick, ns;

	if (rate)
		return rate;
	ft_clock_monotonic(); /* its first call takes page faults */
	first_ns = ft_clock_monotonic();
	first_tick = ft_x86_tsc();
	do {
		ns = ft_clock_monotonic() - first_ns;
	} while (ns < CALIBRATION_NS);
	rate = (double)(ft_x86_tsc() - first_tick) / (double)ns;
	return rate;
}

uint64_t overtimes_of(const struct method *method)
{
	return method->count_overtimes ? method->count_overtimes(method) : method->overtimes;
}

static void take_turn(struct method *method, int index, uintptr_t (*draw_input)(int kind),
		      bool record)
{
	static struct call calls[BATCH];
	static struct row rows[BATCH];
	double rate = ticks_per_ns();
	uint64_t end, before = overtimes_of(method);
	int count;

	draw(calls, sizeof(calls));
	for (int i = 0; i < BATCH; i++) {
		rows[i] = (struct row){ .method = index, .class = calls[i].input & 1 };
		calls[i].input = draw_input(rows[i].class);
	}

	end = ft_x86_tsc() + (uint64_t)(TURN_NS * rate);
	for (count = 0; count < BATCH && (count < MIN_TURN_CALLS || ft_x86_tsc() < end); count++) {
		uint64_t start = ft_x86_tsc(), after;

		method->run(method, &calls[count]);
		rows[count].ns = (float)((double)(ft_x86_tsc() - start) / rate);
		after = overtimes_of(method);
		rows[count].late = after != before;
		rows[count].step = took_public_step;
		before = after;
	}
	/* The first call pays for what the previous method left in the caches. */
	if (record && (!fwrite(rows + 1, (count - 1) * sizeof(*rows), 1, stdout) || fflush(stdout)))
		err(1, "write");
}

void serve_turns(struct method *method, uintptr_t (*draw_input)(int kind))
{
	struct turn turn;

	while (read(STDIN_FILENO, &turn, sizeof(turn)) == sizeof(turn)) {
		take_turn(method, turn.index, draw_input, turn.record);
		if (write(STDIN_FILENO, &turn, sizeof(turn)) != sizeof(turn))
			err(1, "write");
	}
}

static void give_turn(struct method *method, int index, uintptr_t (*draw_input)(int kind),
		      bool record)
{
	struct turn turn = { index, record };

	if (!method->peer)
		take_turn(method, index, draw_input, record);
	else if (write(method->peer, &turn, sizeof(turn)) != sizeof(turn) ||
		 read(method->peer, &turn, sizeof(turn)) != sizeof(turn))
		errx(1, "the process of method %d has ended", index);
}

void interleave(struct method *methods, int count, uintptr_t (*draw_input)(int kind),
		double seconds)
{
	int order[MAX_METHODS] = { 0 };
	uint64_t end;

	for (int i = 0; i < count; i++)
		give_turn(&methods[i], i, draw_input, false);
	end = ft_clock_monotonic() + (uint64_t)(seconds * FT_NS_PER_S);
	do {
		for (int i = 0; i < count; i++) {
			int other = (int)arc4random_uniform(i + 1);

			order[i] = order[other];
			order[other] = i;
		}
		for (int i = 0; i < count; i++)
			give_turn(&methods[order[i]], order[i], draw_input, true);
	} while (ft_clock_monotonic() < end);
}
