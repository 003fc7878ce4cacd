// SPDX-License-Identifier: MIT
/* A process that competes for the CPU: bursts and pauses of random length, until its parent ends. */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "core/base/clock.h"

int main(int argc, char **argv)
{
	double burst_ns, pause_us;

	if (argc != 3)
		errx(2, "usage: neighbour LONGEST-BURST-US LONGEST-PAUSE-US");
	burst_ns = 1000 * strtod(argv[1], NULL);
	pause_us = strtod(argv[2], NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	srand48(getpid());
	for (;;) {
		uint64_t end_ns = ft_clock_monotonic() + (uint64_t)(drand48() * burst_ns);

		while (ft_clock_monotonic() < end_ns)
			;
		if (pause_us > 0)
			usleep((useconds_t)(drand48() * pause_us));
	}
}
