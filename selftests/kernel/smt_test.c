// SPDX-License-Identifier: MIT
/* A core's caches are its SMT siblings' too. Needs one core with two threads. */
#include "harness.h"
#include "trace.h"

#define SIBLING "/sys/devices/system/cpu/cpu1/online"

static void taint_and_sleep(int marker)
{
	struct link link = attach();

	enter(&link, MS);
	leave(&link);
	dprintf(marker, "from");
	raise(SIGSTOP);
}

static int cleanses_on_the_sibling(bool tainting)
{
	int marker = trace_cleanses();
	pid_t alice, bob;

	/* An earlier program may have left its taint. */
	for (int cpu = 0; cpu < 2; cpu++) {
		pin(cpu);
		call_bare(open_device(), FIXEDTIME_IOC_CLEANSE);
	}
	join(bob = spawn(become(new_user()); raise(SIGSTOP); dprintf(marker, "to")));
	pin(0);
	if (!tainting)
		dprintf(marker, "from");
	join(alice = spawn(become(new_user()); if (tainting) taint_and_sleep(marker)));
	must(kill(bob, SIGCONT));
	join(bob);
	if (tainting)
		stop(alice);
	return cleanses_traced("[001]");
}

TEST(another_user_who_follows_on_the_sibling_gets_a_clean_core)
{
	EXPECT_EQ(1, status("cleanse.clusters"));
	EXPECT_EQ(0, cleanses_on_the_sibling(false));
	EXPECT_GE(cleanses_on_the_sibling(true), 1);
}

TEST(exclusive_needs_the_sibling_offline_and_breaks_when_it_returns)
{
	struct fixedtime_exclusive request = { .size = sizeof(request) };
	struct link link = attach();

	pin(0);
	ASSERT_EQ(-EXDEV, call(link.fd, FIXEDTIME_IOC_EXCLUSIVE, &request));
	ASSERT_EQ(0, write_text(SIBLING, "0"));
	EXPECT_EQ(0, call(link.fd, FIXEDTIME_IOC_EXCLUSIVE, &request));
	EXPECT_EQ(0, link.counters->broken);
	ASSERT_EQ(0, write_text(SIBLING, "1"));
	EXPECT_EQ(1, link.counters->broken);
}

TEST_HARNESS_MAIN
