// SPDX-License-Identifier: MIT
/* Drives the deadline arithmetic with a fake clock, over seeded random schedules. */
#include <fixedtime_abi.h>

#include "core/pad/deadline.h"
#include "expect.h"

#define ONE_TO_ONE (1ULL << FT_RATE_SHIFT)
#define TRIALS 200000
#define MAX_STALLS 6
#define SLACK 100

struct stall {
	uint64_t at, length;
	enum { UNSEEN, INTERRUPT, PREEMPTION } kind;
};

/* Times are nanoseconds since the start. Stalls are in order and do not overlap. */
struct world {
	struct ft_deadline plan;
	struct stall stalls[MAX_STALLS];
	int count;
	uint64_t leap_at, leap_ticks;
};

static uint64_t below(uint64_t limit)
{
	static unsigned short seed[3] = { 1, 2, 3 };

	return ((uint64_t)nrand48(seed) << 31 | (uint64_t)nrand48(seed)) % limit;
}

static struct world random_world(bool stalls_are_seen)
{
	struct world world = { .plan = { .rate = ONE_TO_ONE,
					 .slack = SLACK,
					 .start = below(1ULL << 50),
					 .start_ns = below(1ULL << 50),
					 .budget_ns = 1000 + below(1000000),
					 .penalty_ns = 1 + below(50000),
					 .refill_ns = 1 + below(50000) },
			       .count = (int)below(MAX_STALLS + 1) };
	uint64_t free_from = 0;

	for (int i = 0; i < world.count; i++) {
		struct stall *stall = &world.stalls[i];

		stall->at = free_from + 1 + below(world.plan.budget_ns / 2);
		stall->kind = stalls_are_seen ? INTERRUPT + below(2) : below(3);
		stall->length =
			1 + below(stall->kind == INTERRUPT ? world.plan.penalty_ns : 4000000);
		free_from = stall->at + stall->length;
	}
	return world;
}

/* When work of this length ends, since each stall that it meets delays it. */
static uint64_t end_of_work(const struct world *world, uint64_t work_ns)
{
	for (int i = 0; i < world->count && world->stalls[i].at < work_ns; i++)
		work_ns += world->stalls[i].length;
	return work_ns;
}

static struct ft_events events_until(const struct world *world, uint64_t *now)
{
	struct ft_events events = { 0 };

	for (const struct stall *s = world->stalls;
	     s < world->stalls + world->count && s->at < *now; s++) {
		if (*now < s->at + s->length)
			*now = s->at + s->length;
		events.interrupts += s->kind == INTERRUPT;
		events.preemptions += s->kind == PREEMPTION;
		events.preempted_ns += s->kind == PREEMPTION ? s->length : 0;
	}
	return events;
}

struct outcome {
	uint64_t exit_ns;
	unsigned int rung, climbs;
	struct ft_events events;
};

static struct outcome simulate(const struct world *world, uint64_t work_ns)
{
	struct ft_deadline deadline = world->plan;
	uint64_t now = end_of_work(world, work_ns), origin = deadline.start;
	struct ft_events events;

	ft_deadline_arm(&deadline);
	do {
		if (world->leap_ticks && deadline.target - world->plan.start > world->leap_at) {
			origin = world->plan.start + world->leap_ticks;
			now = now > world->leap_at ? now : world->leap_at;
		}
		if (origin + now < deadline.target)
			now = deadline.target - origin;
		events = events_until(world, &now);
	} while (!ft_deadline_settle(&deadline, origin + now, deadline.start_ns + now, &events));
	return (struct outcome){ now, deadline.rung, deadline.climbs, events };
}

TEST(a_call_ends_at_the_formula_and_never_before)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct world world = random_world(false);
		struct outcome out = simulate(&world, below(5 * world.plan.budget_ns));
		uint64_t due = (world.plan.budget_ns << out.rung) + out.events.preempted_ns +
			       out.events.interrupts * world.plan.penalty_ns +
			       out.events.preemptions * world.plan.refill_ns;

		EXPECT(out.exit_ns >= due);
		EXPECT(out.exit_ns <= due + SLACK || out.climbs == FT_MAX_CLIMBS);
	}
}

TEST(work_within_the_budget_does_not_move_the_exit)
{
	int extended = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		struct world world = random_world(true);
		struct outcome idle = simulate(&world, 0);
		struct outcome busy = simulate(&world, below(world.plan.budget_ns + 1));

		EXPECT(idle.rung == 0 && busy.rung == 0);
		EXPECT(llabs((long long)(idle.exit_ns - busy.exit_ns)) <= SLACK);
		extended += idle.exit_ns > world.plan.budget_ns;
	}
	EXPECT(extended > TRIALS / 2);
}

TEST(overtime_takes_the_lowest_rung_that_fits)
{
	struct world world = { .plan = { .rate = ONE_TO_ONE, .slack = SLACK, .budget_ns = 1000 } };

	EXPECT(simulate(&world, 1000).exit_ns == 1000);
	EXPECT(simulate(&world, 1001 + SLACK).exit_ns == 2000);
	EXPECT(simulate(&world, 2500).exit_ns == 4000);
	EXPECT(simulate(&world, 3999).exit_ns == 4000);
	EXPECT(simulate(&world, 1000000).exit_ns == 1024000);
}

TEST(a_stall_across_the_deadline_is_late_in_the_wait_as_in_the_work)
{
	struct world world = { .plan = { .rate = ONE_TO_ONE, .slack = SLACK, .budget_ns = 1000 },
			       .stalls = { { 500, 1000, UNSEEN } },
			       .count = 1 };

	EXPECT(simulate(&world, 100).exit_ns == 2000);
	EXPECT(simulate(&world, 900).exit_ns == 2000);
}

/* Looks once at @seen, and once more after a stall that ends at 1500. */
static unsigned int rung_after_a_look_at(uint64_t seen)
{
	struct ft_deadline deadline = {
		.rate = ONE_TO_ONE, .slack = SLACK, .budget_ns = 1000, .window = 60, .lead = 10
	};

	ft_deadline_arm(&deadline);
	EXPECT(!ft_deadline_settle(&deadline, seen, seen, &(struct ft_events){ 0 }));
	ft_deadline_settle(&deadline, 1500, 1500, &(struct ft_events){ 0 });
	return deadline.rung;
}

TEST(only_a_call_that_was_seen_in_its_window_is_spared_the_ladder)
{
	EXPECT(rung_after_a_look_at(929) == 1);
	EXPECT(rung_after_a_look_at(930) == 0);
	EXPECT(rung_after_a_look_at(990) == 0);
	EXPECT(rung_after_a_look_at(991) == 1);
}

TEST(a_thread_that_misses_every_rung_still_returns)
{
	struct world world = { .plan = { .rate = ONE_TO_ONE, .slack = SLACK, .budget_ns = 1000 },
			       .count = MAX_STALLS };

	for (int i = 0; i < MAX_STALLS; i++)
		world.stalls[i] = (struct stall){ (1000 << i) - 100, 300, UNSEEN };
	EXPECT(simulate(&world, 100).exit_ns == (1000 << FT_MAX_CLIMBS) + 200);
}

TEST(a_clock_that_leaps_ahead_does_not_shorten_the_pad)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct world world = random_world(true);
		uint64_t budget = world.plan.budget_ns;

		world.count = 0;
		world.leap_at = below(budget);
		world.leap_ticks = budget / 256 + 2 * SLACK + below(1ULL << below(50));
		EXPECT(simulate(&world, below(budget)).exit_ns >= budget);
	}
}

TEST(an_interrupt_storm_stops_earning_time)
{
	struct ft_deadline deadline = { .rate = ONE_TO_ONE, .budget_ns = 1000, .penalty_ns = 10 };

	ft_deadline_arm(&deadline);
	EXPECT(!ft_deadline_settle(&deadline, 1000, 1000, &(struct ft_events){ .interrupts = -1 }));
	EXPECT(deadline.target == 1000 + 10 * FIXEDTIME_MAX_CHARGED_INTERRUPTS);
}

TEST(huge_counts_saturate_and_do_not_wrap)
{
	struct ft_deadline deadline = {
		.rate = 5 * ONE_TO_ONE, .start = 1ULL << 60, .budget_ns = 1, .refill_ns = 1ULL << 41
	};

	ft_deadline_arm(&deadline);
	EXPECT(!ft_deadline_settle(&deadline, deadline.target, 1,
				   &(struct ft_events){ 0, -1, -1 }));
	EXPECT(deadline.target > 1ULL << 61);
}

/* Any magnitude up to @most, with the small ones as likely as the large. */
static uint64_t up_to(uint64_t most)
{
	return below(8) ? below(most) >> below(64) : most;
}

/* The exact sum needs more than 64 bits, so a wrap in the real one would show as an early end. */
TEST(no_setting_rung_or_count_ends_a_call_early_or_wraps_its_target)
{
	const uint64_t hour = 3600 * FT_NS_PER_S;

	for (int trial = 0; trial < 10 * TRIALS; trial++) {
		struct ft_deadline deadline = { .rate = ONE_TO_ONE / 2 + below(8 * ONE_TO_ONE),
						.slack = up_to(1000),
						.start = up_to(1ULL << 61),
						.start_ns = up_to(1ULL << 61),
						.budget_ns = 1 + up_to(hour),
						.extra_ns = up_to(hour),
						.penalty_ns = up_to(hour),
						.refill_ns = up_to(hour),
						.window = up_to(FT_FOREVER),
						.lead = up_to(hour),
						.rung = below(2) ? 0 : below(FT_TOP_RUNG + 1) };
		struct ft_events events = { up_to(4096), up_to(UINT64_MAX), up_to(UINT64_MAX) };
		const struct ft_deadline first = deadline;
		uint64_t age_ns = up_to(1ULL << 57);
		uint64_t now = first.start + ft_ticks(age_ns, first.rate);
		long double due_ns;
		bool leaves;

		ft_deadline_arm(&deadline);
		leaves = ft_deadline_settle(&deadline, now, first.start_ns + age_ns, &events);
		due_ns = (long double)first.budget_ns * (1ULL << deadline.rung) + first.extra_ns +
			 (long double)events.interrupts * first.penalty_ns +
			 (long double)events.preemptions * first.refill_ns + events.preempted_ns;
		EXPECT(deadline.rung >= first.rung && deadline.rung <= FT_TOP_RUNG);
		EXPECT(leaves == (now >= deadline.target) && deadline.target >= first.start);
		EXPECT(!leaves || age_ns + 2 >= due_ns);
		EXPECT(ft_ns(deadline.target - first.start, first.rate) >= due_ns ||
		       deadline.target - first.start >= FT_FOREVER / 2);
	}
}

TEST(ticks_round_up)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		uint64_t ns = below(1ULL << 42), rate = ONE_TO_ONE / 2 + below(6 * ONE_TO_ONE);

		EXPECT(ft_ns(ft_ticks(ns, rate), rate) >= ns);
		EXPECT(ft_ns(ft_ticks(ns, rate), rate) <= ns + 2);
	}
}
