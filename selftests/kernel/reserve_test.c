// SPDX-License-Identifier: MIT
/* Reserves and releases colours for STRESS_SECONDS. The kernel's own checkers judge the most. */
#include "colours.h"

#define SPAN (4 * MIB)

/* Pages that were held in place during a reservation are evicted while this goes on. */
static void fork_unmap_and_exit(unsigned int seed)
{
	struct fixedtime_colour_remap remap = { .size = sizeof(remap) };
	char *memory = touch(SPAN);
	int holder = hold_in_place(memory, SPAN);

	nap_ns(rand_r(&seed) % 3000 * MS);
	close(holder);
	for (int i = 0; i < 8; i++) {
		char *part = memory + i * SPAN / 8;

		spawn(memset(part, 1, SPAN / 16); nap_ns(rand_r(&seed) % 200 * MS));
		nap_ns(rand_r(&seed) % 100 * MS);
		if (part[SPAN / 8 - PAGE] != 1)
			errx(1, "a page has changed");
		must(munmap(part, SPAN / 8));
		/* Refused while no colour is reserved. */
		if (i == 6 && seed % 8 == 0)
			call(attach().fd, FIXEDTIME_IOC_COLOUR_REMAP, &remap);
	}
}

static void keep_churning(unsigned int seed, volatile int *processes)
{
	for (;; ++*processes)
		if (join(spawn(fork_unmap_and_exit(seed + *processes))))
			errx(1, "a process failed");
}

FIXTURE(busy){};
FIXTURE_SETUP(busy)
{
}
FIXTURE_TEARDOWN(busy)
{
}

TEST_F_TIMEOUT(busy, reserving_and_releasing_harms_no_process, 7200)
{
	int64_t end = now_ns() + knob("STRESS_SECONDS", 600) * SECOND;
	volatile int *processes = shared_memory(sizeof(*processes));
	struct ft_admin *admin = connect_admin();
	int changes = 0;
	pid_t churners[3];

	for (int i = 0; i < 3; i++)
		churners[i] = spawn(setsid(); keep_churning(i * 1000000, processes));
	while (now_ns() < end) {
		int error = ft_admin_set(admin, "reserve_colours", changes % 2 * 4);

		ASSERT_TRUE(!error || error == -EBUSY);
		changes += !error;
		nap_ns(changes % 2 ? 100 * MS : 2 * SECOND);
	}
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(0, waitpid(churners[i], NULL, WNOHANG));
		kill(-churners[i], SIGKILL);
		stop(churners[i]);
	}
	TH_LOG("%d reservations and releases beside %d processes", changes, *processes);
	EXPECT_GE(changes, 2);
}

TEST_HARNESS_MAIN
