// SPDX-License-Identifier: MIT
/* Settings and events, through the client library. Needs --icount. */
#include "harness.h"

TEST(a_setting_takes_effect_at_once)
{
	uint64_t old = change_setting("spin_cap_us", 1234);

	EXPECT_EQ(1234 * US, info().exit_hold_cap_ns);
	EXPECT_EQ(1234, change_setting("spin_cap_us", old));
}

TEST(a_bad_setting_is_explained_and_changes_nothing)
{
	struct ft_admin *admin = connect_admin();

	EXPECT_EQ(-ENOKEY, ft_admin_set(admin, "spin_cap", 1));
	EXPECT_STREQ("no such setting", ft_admin_error(admin));
	EXPECT_EQ(-ERANGE, ft_admin_set(admin, "cleanse_share", 0));
	EXPECT_EQ(-ERANGE, ft_admin_set(admin, "spin_cap_us", 1ULL << 32));
	EXPECT_STREQ("the value is out of range", ft_admin_error(admin));
	EXPECT_EQ(20 * MS, info().exit_hold_cap_ns);
}

static void block_twice(void *unused)
{
	nap_ns(MS);
	nap_ns(MS);
}

static void overrun(void *unused)
{
	spin_ns(25 * MS);
}

static void protect(const char *name, void (*work)(void *), uid_t user)
{
	struct fixed_time_options options = { .budget_ns = 20 * MS, .wait = FIXED_TIME_WAIT_SLEEP };
	struct fixed_time_interval *interval = make_interval(name, options);

	must(mlockall(MCL_CURRENT));
	become(user);
	fixed_time_call(interval, work, NULL);
}

TEST(blocking_is_one_violation_and_the_event_has_no_duration)
{
	struct listener listener = listen_for_events();
	uid_t user = new_user();
	pid_t child = spawn(protect("login", block_twice, user));
	struct event event;

	ASSERT_EQ(0, join(child));
	ASSERT_TRUE(next_event(&listener, 1000, &event));
	EXPECT_STREQ("violation", event.kind);
	EXPECT_STREQ("login", event.interval);
	EXPECT_EQ(user, event.uid);
	EXPECT_EQ(child, event.pid);
	EXPECT_STREQ("kind interval count uid pid tid dropped ", event.fields);
	EXPECT_FALSE(next_event(&listener, 100, &event));
}

TEST(an_overtime_event_tells_overruns_from_stalls)
{
	struct listener listener = listen_for_events();
	struct link link = attach();
	struct event event;

	link.control->overruns = 1;
	link.control->overtimes = 3;
	detach(&link);
	ASSERT_TRUE(next_event(&listener, 1000, &event));
	EXPECT_EQ(3, event.count);
	EXPECT_EQ(1, event.overruns);
}

TEST(an_overtime_is_an_event_and_a_sleeping_pad_is_no_violation)
{
	struct listener listener = listen_for_events();
	struct event event;

	ASSERT_EQ(0, join(spawn(protect("sign", overrun, new_user()))));
	ASSERT_TRUE(next_event(&listener, 1000, &event));
	EXPECT_STREQ("overtime", event.kind);
	EXPECT_STREQ("sign", event.interval);
	EXPECT_EQ(1, event.count);
	EXPECT_FALSE(next_event(&listener, 100, &event));
}

static void declare_overtimes(uid_t user, int count)
{
	struct link link;

	become(user);
	link = attach();
	while (count--) {
		link.control->overtimes++;
		nap_ns(200 * US);
	}
}

TEST(one_users_flood_does_not_crowd_out_anothers_events)
{
	struct listener listener = listen_for_events();
	int64_t dropped = status("events_dropped"), start = now_ns(), allowed;
	uid_t noisy = new_user(), quiet = new_user();
	int from_noisy = 0, from_quiet = 0;
	struct event event;

	ASSERT_EQ(0, join(spawn(declare_overtimes(noisy, 400))));
	allowed = (SECOND + now_ns() - start) / (10 * MS) + 1;
	ASSERT_EQ(0, join(spawn(declare_overtimes(quiet, 5))));
	while (next_event(&listener, 100, &event)) {
		from_noisy += event.uid == noisy;
		from_quiet += event.uid == quiet;
	}
	EXPECT_EQ(5, from_quiet);
	EXPECT_LE(from_noisy, allowed);
	EXPECT_LT(from_noisy, 400);
	EXPECT_EQ(400, from_noisy + status("events_dropped") - dropped);
}

TEST_HARNESS_MAIN
