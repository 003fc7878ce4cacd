// SPDX-License-Identifier: MIT
/* Loading and unloading, with hook points missing. */
#include <linux/netlink.h>
#include <sys/socket.h>

#include "harness.h"

#define ISOLATION (FIXEDTIME_FEATURE_COUNTERS | FIXEDTIME_FEATURE_CLEANSE)

FIXTURE(unloaded){};

FIXTURE_SETUP(unloaded)
{
	ASSERT_EQ(0, unload_module());
}

FIXTURE_TEARDOWN(unloaded)
{
	unload_module();
	EXPECT_EQ(0, load_module(""));
}

TEST_F(unloaded, a_missing_hook_costs_only_its_feature)
{
	char missing[64];

	ASSERT_EQ(0, load_module("without=get_signal,chacha20,page_fault_user"));
	EXPECT_EQ(ISOLATION | FIXEDTIME_FEATURE_HOLD_EXITS | FIXEDTIME_FEATURE_SLEEP |
			  FIXEDTIME_FEATURE_EXCLUSIVE,
		  info().features & 0xffff);
	EXPECT_EQ(0, info().signal_hold_cap_ns);
	snprintf(missing, sizeof(missing), "page_fault_user get_signal chacha20%s%s",
		 has_colouring() ? "" : " ", colouring_lacks());
	EXPECT_STREQ(missing, status_text("missing_hooks"));
	EXPECT_EQ(0, join(spawn(attach())));
}

static bool isolation_is_refused(void)
{
	struct fixed_time_options options = { .size = sizeof(options),
					      .budget_ns = MS,
					      .require = FIXED_TIME_LEVEL_ISOLATION };
	struct fixed_time_interval *interval;

	return call_bare(open_device(), FIXEDTIME_IOC_ATTACH) == -EOPNOTSUPP &&
	       call_bare(open_device(), FIXEDTIME_IOC_TAINT) == -EOPNOTSUPP &&
	       (fixed_time_create("x", &options, &interval) ?: fixed_time_begin(interval)) ==
		       -ENOTSUP;
}

TEST_F(unloaded, without_the_scheduler_hook_nothing_is_promised)
{
	ASSERT_EQ(0, load_module("without=sched_switch"));
	EXPECT_EQ(0, info().features & ISOLATION);
	EXPECT_EQ(0, join(spawn(_exit(!isolation_is_refused()))));
}

/* Linux 6.1 checks no permission on a multicast group until its family registers. */
TEST_F(unloaded, subscribing_before_the_load_gets_a_user_no_events)
{
	struct listener listener;
	struct event event;
	struct link link;
	char message[8192];
	int early;

	become(new_user());
	early = must(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_GENERIC));
	must(bind(early, (void *)&(struct sockaddr_nl){ .nl_family = AF_NETLINK },
		  sizeof(struct sockaddr_nl)));
	for (int group = 1; group <= 64; group++)
		setsockopt(early, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group));
	become(0);

	ASSERT_EQ(0, load_module(""));
	listener = listen_for_events();
	link = attach();
	strcpy((char *)link.control->name, "private");
	link.control->overtimes++;
	detach(&link);
	ASSERT_TRUE(next_event(&listener, 10000, &event));
	for (ssize_t size; (size = recv(early, message, sizeof(message), 0)) > 0;)
		EXPECT_EQ(NULL, memmem(message, size, "private", strlen("private")));
}

/* The first switch needs the function tracer, which the debug kernel lacks; 7.3 has retired it. */
TEST(holds_are_not_advertised_while_kprobes_are_off)
{
	const char *switches[] = { "/proc/sys/kernel/ftrace_enabled", KPROBES };
	uint64_t holds = FIXEDTIME_FEATURE_HOLD_SIGNALS | FIXEDTIME_FEATURE_HOLD_EXITS;
	struct listener listener = listen_for_events();
	int first = debug_kernel() || read_number("/proc/sys/kernel/osrelease") > 6;
	struct event event;

	attach();
	for (int i = 1; i >= first; i--) {
		ASSERT_EQ(0, write_text(switches[i], "0"));
		EXPECT_EQ(0, info().features & holds);
		EXPECT_EQ(0, status("features") & holds);
		EXPECT_EQ(0, info().signal_hold_cap_ns + info().exit_hold_cap_ns);
		EXPECT_NE(NULL, strstr(status_text("missing_hooks"), "kprobes"));
		if (i)
			EXPECT_TRUE(next_event(&listener, 20000, &event) &&
				    !strcmp(event.kind, "unheld"));
		ASSERT_EQ(0, write_text(switches[i], "1"));
		EXPECT_EQ(holds, info().features & holds);
	}
}

TEST(an_open_descriptor_keeps_the_module)
{
	struct link link = attach();

	close(link.fd);
	EXPECT_EQ(-EWOULDBLOCK, unload_module());
}

TEST_HARNESS_MAIN
