// SPDX-License-Identifier: MIT
/*
 * Two processes take turns in the modelled guest. The subject, as alice, reads
 * one of two table lines inside an interval; the observer probes the cache.
 * Prints the subject's choices, a digit for each round. The second argument
 * is the observer's user. Start it as root.
 */
#include <err.h>
#include <fixedtime.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../colour/exclusive.h"
#include "../leakage/rows.h"
#include "geometry.h"
#include "marker.h"
#include "observer.h"

#define USAGE "usage: cache-pair INTERVAL alice|bob after|preempting|other-core ROUNDS"
#define MAX_ROUNDS 20000
/* Not reported: they take the page faults, and outlast the switch to modelled code. */
#define WARM_UP_ROUNDS 8

static _Alignas(PAGE_BYTES) volatile char table[PAGE_BYTES];
static bool preempting, other_core;
static long rounds;

/* One process's ends of the two pipes. */
struct turns {
	int mine, theirs;
};

static void pass_turn(struct turns turns)
{
	if (write(turns.theirs, "", 1) != 1)
		err(1, "write");
}

static void await_turn(struct turns turns)
{
	char byte;

	if (read(turns.mine, &byte, 1) != 1)
		errx(1, "the other process has ended");
}

static void move_to(int core)
{
	cpu_set_t cores;

	CPU_ZERO(&cores);
	CPU_SET(core, &cores);
	if (sched_setaffinity(0, sizeof(cores), &cores))
		err(1, "cannot move to core %d", core);
}

static long preemptions(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

/* The observer has real-time priority, so it takes the core as soon as it wakes. */
static void be_preempted(struct turns turns)
{
	long before = preemptions();

	pass_turn(turns);
	if (preemptions() == before)
		errx(1, "the observer did not preempt the interval");
}

static void run_subject(const char *name, struct turns turns)
{
	static unsigned char choices[WARM_UP_ROUNDS + MAX_ROUNDS];
	struct fixed_time_interval *interval;

	move_to(other_core);
	become(ALICE);
	draw(choices, sizeof(choices));
	table[0] = 1; /* a page of its own */
	/* The first call may set much up, which need not be modelled. */
	if (fixed_time_lookup(name, &interval) || fixed_time_begin(interval) ||
	    fixed_time_end(interval))
		errx(1, "%s", fixed_time_error());
	pass_turn(turns);

	for (long round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
		await_turn(turns);
		if (fixed_time_begin(interval))
			errx(1, "%s", fixed_time_error());
		(void)table[TABLE_OFFSET(choices[round] & 1)];
		if (preempting)
			be_preempted(turns);
		fixed_time_end(interval);
		if (!preempting)
			pass_turn(turns);
	}

	await_turn(turns);
	for (long round = 0; round < rounds; round++)
		putchar('0' + (choices[WARM_UP_ROUNDS + round] & 1));
	putchar('\n');
}

static void run_observer(unsigned int user, struct turns turns)
{
	await_turn(turns);
	observer_prepare(other_core);
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }))
		err(1, "cannot give the observer real-time priority");
	move_to(0);
	become(user);

	mark(MARKER_MODEL_ON);
	for (long round = -WARM_UP_ROUNDS; round < rounds; round++) {
		observer_prime();
		pass_turn(turns);
		await_turn(turns);
		if (round >= 0)
			observer_probe();
	}
	mark(MARKER_MODEL_OFF);
	pass_turn(turns);
}

int main(int argc, char **argv)
{
	int to_subject[2], to_observer[2], status;
	unsigned int user;
	pid_t subject;

	if (argc != 5)
		errx(2, USAGE);
	user = strcmp(argv[2], "alice") ? BOB : ALICE;
	preempting = !strcmp(argv[3], "preempting");
	other_core = !strcmp(argv[3], "other-core");
	rounds = strtol(argv[4], NULL, 10);
	if (!preempting && !other_core && strcmp(argv[3], "after") != 0)
		errx(2, USAGE);
	if (rounds < 1 || rounds > MAX_ROUNDS)
		errx(2, "ROUNDS is \"%s\"; write 1 to %d", argv[4], MAX_ROUNDS);

	if (pipe(to_subject) || pipe(to_observer))
		err(1, "pipe");
	subject = fork();
	if (subject < 0)
		err(1, "fork");
	/* So that either sees the end of its pipe if the other fails. */
	close(subject ? to_observer[1] : to_subject[1]);
	if (!subject) {
		run_subject(argv[1], (struct turns){ to_subject[0], to_observer[1] });
		return 0;
	}
	run_observer(user, (struct turns){ to_observer[0], to_subject[1] });
	return wait(&status) != subject || status;
}
