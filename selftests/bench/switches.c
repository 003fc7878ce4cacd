// SPDX-License-Identifier: MIT
/*
 * Two unprotected processes pass a byte to and fro, or yield to each other.
 * Prints the nanoseconds of one switch; the caller sees to it that they share a CPU.
 */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/clock.h"

#define ROUNDS 5000

static void take_turns(bool yield, int from, int to)
{
	char byte = 0;

	for (int i = 0; i < ROUNDS; i++)
		if (yield ? sched_yield() : read(from, &byte, 1) != 1 || write(to, &byte, 1) != 1)
			err(1, "passing the turn");
}

int main(int argc, char **argv)
{
	bool yield = argc == 2 && !strcmp(argv[1], "yield");
	int there[2], back[2], status;
	uint64_t start;
	pid_t child;

	if (!yield && (argc != 2 || strcmp(argv[1], "pipe") != 0))
		errx(2, "usage: switches pipe|yield");
	/* Under SCHED_FIFO every yield is a switch. */
	if (yield && sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }))
		err(1, "SCHED_FIFO");
	if (pipe(there) || pipe(back) || write(back[1], "", 1) != 1)
		err(1, "pipe");
	child = fork();
	if (child < 0)
		err(1, "fork");
	if (!child) {
		take_turns(yield, there[0], back[1]);
		return 0;
	}
	start = ft_clock_monotonic();
	take_turns(yield, back[0], there[1]);
	printf("%.1f\n", (double)(ft_clock_monotonic() - start) / (2 * ROUNDS));
	return waitpid(child, &status, 0) != child || status;
}
