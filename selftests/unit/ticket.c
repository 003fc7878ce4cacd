// SPDX-License-Identifier: MIT
/* The deferred pad. A stall can raise any rung, so these assert only what it cannot upset. */
#include <pthread.h>

#include "calls.h"
#include "core/private.h"

#define SPIN_NS (MS / 4)
#define MANY 1000

static void sleep_until(uint64_t ns)
{
	struct timespec wake = { (time_t)(ns / FT_NS_PER_S), (long)(ns % FT_NS_PER_S) };

	EXPECT(!clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL));
}

static void *redeem(void *ticket)
{
	uint64_t wake_ns;
	int error;

	while ((error = fixed_time_ticket_wait(ticket, SPIN_NS, &wake_ns)) == -EAGAIN)
		sleep_until(wake_ns);
	EXPECT(!error);
	return NULL;
}

static uint64_t due(struct fixed_time_ticket *ticket)
{
	uint64_t due_ns;

	EXPECT(!fixed_time_ticket_due(ticket, &due_ns));
	return due_ns;
}

TEST(many_tickets_are_open_at_once_and_none_ends_early)
{
	struct fixed_time_interval *interval = CREATE("many", .budget_ns = 50 * MS);
	static struct fixed_time_ticket tickets[MANY];
	static uint64_t taken_ns[MANY];

	for (int i = 0; i < MANY; i++) {
		taken_ns[i] = ft_clock_monotonic();
		EXPECT(!fixed_time_ticket_take(interval, 0, &tickets[i]));
	}
	for (int open = MANY, i = 0; open; i = (i + 1) % MANY) {
		uint64_t wake_ns;
		int error =
			taken_ns[i] ? fixed_time_ticket_wait(&tickets[i], 0, &wake_ns) : -EAGAIN;

		if (error == -EAGAIN)
			continue;
		EXPECT(!error && ft_clock_monotonic() >= taken_ns[i] + 50 * MS);
		taken_ns[i] = 0;
		open--;
	}
	EXPECT(stats(interval).calls == MANY && stats(interval).level == FIXED_TIME_LEVEL_PADDING);
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_ABSORB);
}

TEST(the_deadline_and_the_wake_up_count_from_the_take)
{
	struct fixed_time_interval *interval =
		CREATE("far", .budget_ns = 1000000 * MS, .per_unit_ns = 1000 * MS);
	uint64_t before_ns = ft_clock_monotonic(), after_ns, wake_ns;
	struct fixed_time_ticket ticket;

	EXPECT(!fixed_time_ticket_take(interval, 600, &ticket));
	after_ns = ft_clock_monotonic();
	spin(5 * MS);
	EXPECT(due(&ticket) >= before_ns + 1600000 * MS && due(&ticket) <= after_ns + 1600000 * MS);
	EXPECT(fixed_time_ticket_wait(&ticket, SPIN_NS, &wake_ns) == -EAGAIN);
	EXPECT(llabs((long long)(wake_ns - due(&ticket))) < 100 * (long long)MS);
	EXPECT(fixed_time_ticket_take(interval, 3000, &ticket) == -EOVERFLOW);
}

TEST(slow_work_climbs_the_ladder_and_a_slow_loop_only_delays_the_reply)
{
	struct fixed_time_interval *interval = CREATE("late", .budget_ns = 200 * MS);
	struct fixed_time_ticket quick, slow;
	uint64_t first_due_ns, wake_ns;

	EXPECT(!fixed_time_ticket_take(interval, 0, &quick));
	EXPECT(!fixed_time_ticket_take(interval, 0, &slow));
	first_due_ns = due(&quick);
	sleep_until(first_due_ns + 10 * MS);
	EXPECT(!fixed_time_ticket_wait(&quick, 0, &wake_ns) && stats(interval).overtimes == 0);
	redeem(&slow);
	EXPECT(ft_clock_monotonic() >= first_due_ns + 200 * MS);
	EXPECT(stats(interval).overtimes == 1 && stats(interval).overruns == 1);
}

/* Watches until the ticket has missed one more deadline. */
static void watch_one_miss(struct fixed_time_ticket *ticket)
{
	uint64_t wake_ns;

	EXPECT(!ft_ticket_watch(ticket, &wake_ns));
	sleep_until(wake_ns + MS);
	EXPECT(!ft_ticket_watch(ticket, &wake_ns));
}

TEST(a_watched_miss_takes_in_the_tickets_that_are_open_unless_it_is_a_lone_one)
{
	struct fixed_time_interval *interval = CREATE("watched", .budget_ns = 50 * MS);
	struct fixed_time_ticket lone, slow, quick;
	uint64_t first_due_ns;

	EXPECT(!fixed_time_ticket_take(interval, 0, &lone));
	for (int i = 0; i < 3; i++)
		watch_one_miss(&lone);
	EXPECT(!fixed_time_ticket_take(interval, 0, &slow));
	EXPECT(!fixed_time_ticket_take(interval, 0, &quick));
	first_due_ns = ft_clock_monotonic() + 51 * MS;
	EXPECT(due(&quick) < first_due_ns || stats(interval).overtimes > 1);
	watch_one_miss(&slow);
	EXPECT(due(&quick) > first_due_ns + 40 * MS);
}

TEST(two_requests_that_hang_raise_the_budget_by_two_rungs_and_no_more)
{
	struct fixed_time_interval *interval = CREATE("hung", .budget_ns = 10 * MS);
	uint64_t end_ns = ft_clock_monotonic() + 400 * MS, wake_ns;
	struct fixed_time_ticket tickets[3];

	for (int i = 0; i < 2; i++)
		EXPECT(!fixed_time_ticket_take(interval, 0, &tickets[i]));
	for (int i = 0; ft_clock_monotonic() < end_ns; i++)
		EXPECT(!usleep(200) && !ft_ticket_watch(&tickets[i % 2], &wake_ns));
	EXPECT(!fixed_time_ticket_take(interval, 0, &tickets[2]));
	wake_ns = ft_clock_monotonic();
	EXPECT(due(&tickets[2]) <= wake_ns + 41 * MS || stats(interval).overtimes > 2);
}

TEST(a_ticket_can_be_moved_to_another_thread)
{
	struct fixed_time_interval *interval = CREATE("moved", .budget_ns = 20 * MS);
	uint64_t start_ns = ft_clock_monotonic();
	struct fixed_time_ticket ticket, moved;
	pthread_t thread;

	EXPECT(!fixed_time_ticket_take(interval, 0, &ticket));
	moved = ticket;
	memset(&ticket, 0, sizeof(ticket));
	EXPECT(!pthread_create(&thread, NULL, redeem, &moved) && !pthread_join(thread, NULL));
	EXPECT(ft_clock_monotonic() - start_ns >= 20 * MS);
}

TEST(tickets_are_refused_after_max_overtimes)
{
	struct fixed_time_interval *interval = CREATE("few", .budget_ns = MS, .max_overtimes = 1);
	struct fixed_time_ticket ticket;
	uint64_t wake_ns;

	EXPECT(!fixed_time_ticket_take(interval, 0, &ticket));
	spin(2 * MS);
	redeem(&ticket);
	EXPECT(fixed_time_ticket_take(interval, 0, &ticket) == -ETIME);
	EXPECT(fixed_time_ticket_wait(&ticket, 0, &wake_ns) == -EINVAL);
	EXPECT(fixed_time_begin(interval) == -ETIME && stats(interval).refusals == 2);
}

TEST(a_ticket_refuses_what_it_cannot_honour)
{
	struct fixed_time_interval *intervals[] = {
		CREATE("a", .budget_ns = MS, .stalls = FIXED_TIME_STALLS_CREDIT),
		CREATE("b", .flags = FIXED_TIME_CLEANSE_EAGERLY, .budget_ns = MS),
		CREATE("c", .budget_ns = MS, .mode = FIXED_TIME_MODE_CONSTANT_TRACE),
	};
	const char *causes[] = { "stalls = credit", "cleanse = eager", "mode = constant-trace" };
	struct fixed_time_ticket ticket;

	for (int i = 0; i < 3; i++) {
		EXPECT(fixed_time_ticket_take(intervals[i], 0, &ticket) == -ENOTSUP);
		EXPECT(strstr(fixed_time_error(), causes[i]) != NULL);
	}
}

TEST(a_ticket_that_is_spent_or_was_never_taken_is_refused)
{
	struct fixed_time_interval *interval = CREATE("spent", .budget_ns = MS);
	struct fixed_time_ticket ticket = { 0 };
	uint64_t ns;

	EXPECT(fixed_time_ticket_due(&ticket, &ns) == -EINVAL);
	EXPECT(fixed_time_ticket_take(NULL, 0, &ticket) == -EINVAL);
	EXPECT(fixed_time_ticket_take(interval, 0, NULL) == -EINVAL);
	EXPECT(!fixed_time_ticket_take(interval, 0, &ticket));
	EXPECT(fixed_time_ticket_wait(&ticket, 0, NULL) == -EINVAL);
	EXPECT(!fixed_time_ticket_wait(&ticket, UINT64_MAX, &ns));
	EXPECT(fixed_time_ticket_wait(&ticket, 0, &ns) == -EINVAL);
}

static void write_budget(const char *path, const char *budget)
{
	FILE *file = fopen(path, "w");

	EXPECT(file && fprintf(file, "[a]\nbudget = %s\n", budget) > 0 && !fclose(file));
}

TEST(an_edit_reaches_new_tickets_and_leaves_open_ones)
{
	char path[] = "/tmp/fixedtime-ticket-XXXXXX";
	struct fixed_time_ticket old, new;
	struct fixed_time_interval *interval;
	uint64_t old_due_ns;

	EXPECT(!close(mkstemp(path)) && !setenv("FIXEDTIME_POLICY", path, 1));
	write_budget(path, "1000s");
	EXPECT(!fixed_time_lookup("a", &interval) && !fixed_time_ticket_take(interval, 0, &old));
	old_due_ns = due(&old);
	write_budget(path, "2000.0s");
	sleep_until(ft_clock_monotonic() + 1100 * MS);
	EXPECT(!fixed_time_ticket_take(interval, 0, &new) && !unlink(path));
	EXPECT(due(&old) == old_due_ns && due(&new) > old_due_ns + 1000000 * MS);
}
