// SPDX-License-Identifier: MIT
/* Reserves and releases colours for STRESS_SECONDS. The kernel's own checkers judge the most. */
#include "colours.h"

#define PARTS 4
#define PART (COLOURS * PAGE)
#define SPAN (PARTS * PART)
#define CHURNERS 2

struct tally {
	_Atomic long processes, coloured;
};

static struct tally *tally;

/* The children outlive the parent's mapping, or not. */
static void fork_and_unmap(char *memory)
{
	for (char *part = memory; part < memory + SPAN; part += PART) {
		if (random() % 2) {
			spawn(memset(part, 1, PART / 2); nap_ns(random() % (50 * MS)));
			tally->processes++;
		}
		for (size_t at = 0; at < PART; at += PAGE)
			if (part[at] != 1)
				errx(1, "a page has changed");
		must(munmap(part, PART));
	}
	tally->processes++;
}

static void live_briefly(void)
{
	struct fixedtime_colour_remap remap = { .size = sizeof(remap) };
	char *memory = touch(SPAN);

	srandom(getpid());
	/* Refused while no colour is reserved. */
	if (random() % 16 == 0)
		tally->coloured += !call(attach().fd, FIXEDTIME_IOC_COLOUR_REMAP, &remap);
	fork_and_unmap(memory);
}

static void keep_churning(void)
{
	for (;; nap_ns(300 * MS))
		if (join(spawn(live_briefly())))
			errx(1, "a process failed");
}

/* Coloured processes come and go, and nothing can be released while one lives. */
static void reserve(struct ft_admin *admin, int colours)
{
	int error;

	while ((error = ft_admin_set(admin, "reserve_colours", colours)) == -EBUSY)
		nap_ns(100 * MS);
	if (error)
		errx(1, "reserve_colours=%d: %s", colours, strerror(-error));
}

FIXTURE(busy){};
FIXTURE_SETUP(busy)
{
	tally = shared_memory(sizeof(*tally));
}
FIXTURE_TEARDOWN(busy)
{
}

TEST_F_TIMEOUT(busy, reserving_and_releasing_harms_no_process, 7200)
{
	int64_t end = now_ns() + knob("STRESS_SECONDS", 600) * SECOND;
	struct ft_admin *admin = connect_admin();
	pid_t churners[CHURNERS];
	int cycles = 0;

	for (int i = 0; i < CHURNERS; i++)
		churners[i] = spawn(setsid(); keep_churning());
	for (; now_ns() < end; cycles++) {
		reserve(admin, 4);
		nap_ns(SECOND);
		reserve(admin, 0);
	}
	for (int i = 0; i < CHURNERS; i++) {
		EXPECT_EQ(0, waitpid(churners[i], NULL, WNOHANG));
		kill(-churners[i], SIGKILL);
		stop(churners[i]);
	}
	TH_LOG("%d reservations beside %ld processes, %ld of them coloured", cycles,
	       tally->processes, tally->coloured);
	EXPECT_GE(tally->processes, cycles);
}

TEST_HARNESS_MAIN
