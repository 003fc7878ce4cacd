// SPDX-License-Identifier: MIT
/* A rising budget's arithmetic on a fake clock, and what observers get out of it in a day. */
#include <inttypes.h>
#include <sys/param.h>

#include "core/base/ticks.h"
#include "core/pad/rise.h"
#include "expect.h"

#define US 1000ULL
#define MS 1000000ULL
#define S FT_NS_PER_S
#define HOUR (3600 * S)
#define DAY (24 * HOUR)

struct service {
	struct ft_rise rise;
	uint64_t budget_ns, now_ns;
	bool is_fixed;
};

static uint64_t below(uint64_t limit)
{
	static unsigned short seed[3] = { 4, 5, 6 };

	return ((uint64_t)nrand48(seed) << 31 | (uint64_t)nrand48(seed)) % limit;
}

static uint64_t in_force(struct service *service, unsigned int size)
{
	return service->budget_ns << ft_rise_rung(&service->rise, service->budget_ns, size,
						  service->now_ns);
}

/* One call, judged as span.c judges it. Returns whether it was late. */
static bool call(struct service *service, unsigned int size, uint64_t work_ns)
{
	uint64_t allowed_ns = in_force(service, size), exit_ns = allowed_ns;
	unsigned int first = (unsigned int)__builtin_ctzll(allowed_ns / service->budget_ns);
	struct ft_miss miss = { size, first, allowed_ns };

	for (; exit_ns < work_ns; exit_ns *= 2)
		miss.rung = MIN(miss.rung + 1, first + FT_MOST_RUNGS_FOR_A_CALL);
	ft_rise_repay(&service->rise, work_ns, allowed_ns);
	if (work_ns > allowed_ns && !service->is_fixed)
		ft_rise_miss(&service->rise, service->budget_ns, miss, service->now_ns + work_ns);
	service->now_ns += exit_ns;
	return work_ns > allowed_ns;
}

/* Spends the lone pardon and the allowance for noise, and then raises the budget to @ns. */
static int slow_spell(struct service *service, unsigned int size, uint64_t ns)
{
	int late = 0;

	while (call(service, size, ns))
		late++;
	return late;
}

TEST(a_lone_miss_is_pardoned_and_the_next_raises_by_two_rungs_at_most)
{
	struct service service = { .budget_ns = 10 * MS, .now_ns = S };

	EXPECT(call(&service, 0, 5 * S) && in_force(&service, 0) == 10 * MS);
	EXPECT(call(&service, 0, 5 * S) && in_force(&service, 0) == 40 * MS);
	EXPECT(service.rise.raises == 1);
}

TEST(large_requests_raise_only_their_own_budget)
{
	struct service service = { .budget_ns = 10 * MS, .now_ns = S };

	slow_spell(&service, ft_size_class(55000), 70 * MS);
	EXPECT(in_force(&service, ft_size_class(50000)) == 80 * MS);
	EXPECT(in_force(&service, ft_size_class(300)) == 10 * MS);
	EXPECT(in_force(&service, ft_size_class(1 << 20)) == 10 * MS);
}

TEST(after_one_slow_spell_the_budget_is_back_within_five_minutes)
{
	for (uint64_t budget_ns = US; budget_ns <= S; budget_ns *= 10) {
		for (uint64_t times = 2; times <= 256; times *= 2) {
			struct service service = { .budget_ns = budget_ns, .now_ns = S };
			uint64_t began_ns = service.now_ns;

			if (times * budget_ns > 10 * S)
				continue;
			slow_spell(&service, 0, times * budget_ns);
			EXPECT(in_force(&service, 0) == times * budget_ns);
			service.now_ns = began_ns + 300 * S;
			EXPECT(in_force(&service, 0) == budget_ns);
		}
	}
}

TEST(the_hold_doubles_when_the_budget_has_to_rise_again_and_calm_undoes_that)
{
	struct service service = { .budget_ns = 10 * MS, .now_ns = S };

	for (uint64_t hold_ns = 90 * S; hold_ns <= 720 * S; hold_ns *= 2) {
		slow_spell(&service, 0, 15 * MS);
		service.now_ns += hold_ns - S;
		EXPECT(in_force(&service, 0) == 20 * MS);
		service.now_ns += 3 * S;
		EXPECT(in_force(&service, 0) == 10 * MS);
	}
	service.now_ns += DAY + S;
	slow_spell(&service, 0, 15 * MS);
	service.now_ns += 92 * S;
	EXPECT(in_force(&service, 0) == 10 * MS);
}

/* 600 stalls a second, of 17 µs on average, as a busy host gives. */
TEST(ordinary_noise_does_not_ratchet_a_short_budget_up)
{
	for (uint64_t work_ns = 200; work_ns < 5 * MS; work_ns *= 5) {
		struct service service = { .budget_ns = work_ns * 3 / 2, .now_ns = S };
		uint64_t calls = 0, allowed_ns = 0;

		for (; calls < 2000000 && service.now_ns < 600 * S; calls++) {
			uint64_t stalled_ns = 0;

			for (uint64_t due = work_ns * 600; below(S) < due; due -= MIN(due, S))
				stalled_ns += 3 * US << __builtin_ctzll(below(1 << 30) | 1 << 10);
			allowed_ns += in_force(&service, 0);
			call(&service, 0, work_ns + stalled_ns);
		}
		EXPECT(allowed_ns < calls * service.budget_ns * 11 / 10);
	}
}

/* The profiler gives short work such a budget, which every stall in the work makes it miss. */
TEST(stalls_that_cost_a_rung_do_not_raise_a_brief_budget)
{
	struct service service = { .budget_ns = 45 * US, .now_ns = S };

	while (service.now_ns < 120 * S)
		call(&service, 0, below(1000) < 50 ? 60 * US : 30 * US);
	EXPECT(service.rise.raises == 0);
	EXPECT(slow_spell(&service, 0, 60 * US) <= 34 && in_force(&service, 0) == 90 * US);
}

TEST(cheap_calls_buy_no_pardon)
{
	for (uint64_t budget_ns = 10 * US; budget_ns <= 10 * MS; budget_ns *= 10) {
		struct service service = { .budget_ns = budget_ns, .now_ns = S };
		int late = 0;

		for (int probe = 0; probe < 50; probe++) {
			for (int i = 0; i < 19; i++)
				call(&service, 0, budget_ns / 100);
			late += call(&service, 0, budget_ns * 7 / 2);
		}
		EXPECT(late >= 2 && late <= 8);
	}
}

/*
 * This observer knows the budget in force, and chooses inputs that put the slow class just over it, so
 * each probe that is late is an answer. It can make a call cost up to a minute.
 */
struct plan_of_attack {
	unsigned int rungs; /* that it takes back after each fall, until it goes all the way */
	uint64_t calm_until_ns, all_out_from_ns;
};

static uint64_t answers_in_a_day(struct plan_of_attack attack, bool is_fixed)
{
	struct service service = { .budget_ns = 10 * MS, .now_ns = S, .is_fixed = is_fixed };
	uint64_t answers = 0, rest_until_ns = 0;

	while (service.now_ns < DAY) {
		bool is_all_out = service.now_ns >= attack.all_out_from_ns;
		uint64_t most_ns = is_all_out ? 60 * S : service.budget_ns << (attack.rungs - 1);
		unsigned int size = 0, sizes = is_all_out ? FT_SIZE_CLASSES : 1;

		while (size < sizes && in_force(&service, size) > most_ns)
			size++;
		if (size < sizes && (is_all_out || service.now_ns >= rest_until_ns)) {
			answers += call(&service, size, in_force(&service, size) + 1);
			continue;
		}
		/* To rest after a fall wins a pardon and a shorter hold. */
		if (size == sizes && service.now_ns < attack.calm_until_ns)
			rest_until_ns = service.now_ns + 6 * HOUR + 2 * S;
		service.now_ns += S;
	}
	return answers;
}

TEST(no_observer_gets_over_100_answers_in_a_day)
{
	uint64_t best = 0;

	for (int trial = 0; trial < 100; trial++) {
		struct plan_of_attack attack = { 1 + (unsigned int)below(13), below(DAY),
						 DAY - (below(DAY) >> below(8)) };
		uint64_t answers = answers_in_a_day(attack, false);

		best = MAX(best, answers);
	}
	printf("rising: %" PRIu64 " answers; fixed: %" PRIu64 "\n", best,
	       answers_in_a_day((struct plan_of_attack){ .rungs = 1 }, true));
	/* The observer is a strong one: it comes near the bound of the threat model. */
	EXPECT(best > 70 && best <= 45 + 3 * 13);
}
