// SPDX-License-Identifier: MIT
/* The exclusive ioctl, against the rig's frequency driver. Needs two CPUs. */
#include <sys/resource.h>

#include "harness.h"

#define POLICY "/sys/devices/system/cpu/cpu1/cpufreq/"

static struct fixedtime_exclusive answer;

static int exclusive(struct link *link, uint32_t flags)
{
	answer = (struct fixedtime_exclusive){ .size = sizeof(answer), .flags = flags };
	return call(link->fd, FIXEDTIME_IOC_EXCLUSIVE, &answer);
}

/* cpufreq applies a request from a work queue. */
static bool frequency_settles(long least, long most)
{
	for (int tries = 0; tries < 500; tries++, nap_ns(10 * MS))
		if (read_number(POLICY "scaling_min_freq") == least &&
		    read_number(POLICY "scaling_max_freq") == most)
			return true;
	return false;
}

TEST(idle_state_and_frequency_are_held_until_release)
{
	struct link link = attach();

	pin(1);
	ASSERT_TRUE(frequency_settles(1000000, 3000000));
	ASSERT_NE(0, read_number(RIG "resume_latency"));

	ASSERT_EQ(0, exclusive(&link, 0));
	EXPECT_EQ(1, answer.cpu);
	EXPECT_EQ(FIXEDTIME_HELD_IDLE | FIXEDTIME_HELD_FREQUENCY, answer.held);
	EXPECT_TRUE(frequency_settles(3000000, 3000000));
	EXPECT_EQ(0, read_number(RIG "resume_latency"));
	EXPECT_EQ(-EBUSY, exclusive(&link, 0));

	ASSERT_EQ(0, exclusive(&link, FIXEDTIME_EXCLUSIVE_RELEASE));
	EXPECT_TRUE(frequency_settles(1000000, 3000000));
	EXPECT_NE(0, read_number(RIG "resume_latency"));
	pin(0);
	EXPECT_EQ(0, link.counters->broken);
}

TEST(the_administrators_frequency_is_held_until_close)
{
	struct link link = attach();

	pin(1);
	change_setting("exclusive_khz", 2000000);
	EXPECT_EQ(0, exclusive(&link, 0));
	change_setting("exclusive_khz", 0);
	EXPECT_TRUE(frequency_settles(2000000, 2000000));
	detach(&link);
	EXPECT_TRUE(frequency_settles(1000000, 3000000));
	EXPECT_EQ(0, status("exclusive_threads"));
}

TEST(it_needs_an_attached_and_pinned_thread)
{
	struct link link = { .fd = open_device() };

	EXPECT_EQ(-ENXIO, exclusive(&link, 0));
	link = attach();
	EXPECT_EQ(-EINVAL, exclusive(&link, 0));
}

TEST(it_needs_the_administrators_real_time_limit)
{
	struct link link = attach();

	pin(1);
	become(new_user());
	EXPECT_EQ(-EACCES, exclusive(&link, 0));
	become(0);
	must(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 1, 1 }));
	become(new_user());
	EXPECT_EQ(0, exclusive(&link, 0));
}

TEST(leaving_the_cpu_breaks_the_promise)
{
	struct listener listener = listen_for_events();
	struct link link = attach();
	struct event event;

	pin(1);
	ASSERT_EQ(0, exclusive(&link, 0));
	nap_ns(MS);
	EXPECT_EQ(0, link.counters->broken);
	pin(0);
	EXPECT_NE(0, link.counters->broken);
	ASSERT_TRUE(next_event(&listener, 10000, &event));
	EXPECT_STREQ("broken", event.kind);
}

TEST_HARNESS_MAIN
