// SPDX-License-Identifier: MIT
/* CPU affinity and real-time priority. The administrator's limits grant them, never the module. */
#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/os.h"
#include "pin.h"

#define CPUS "/sys/devices/system/cpu/"
#define TOP_PRIORITY 99

bool ft_has_capability(unsigned int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

/* Reads a list such as "0,2-3". Empty if the file is missing. */
static cpu_set_t read_cpus(const char *path)
{
	char text[512], *at = text;
	cpu_set_t set;

	CPU_ZERO(&set);
	if (!ft_os_read_line(path, text, sizeof(text)))
		return set;
	while (*at >= '0' && *at <= '9') {
		long first = strtol(at, &at, 10),
		     last = *at == '-' ? strtol(at + 1, &at, 10) : first;

		for (long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, &set);
		at += *at == ',';
	}
	return set;
}

static int move_to(int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	return sched_setaffinity(0, sizeof(one), &one);
}

/* An unreadable topology counts as a sibling. */
static bool is_lone(struct ft_pin *pin, int cpu)
{
	cpu_set_t siblings;
	char path[96];

	if (pin->lone_cpu == cpu + 1)
		return true;
	snprintf(path, sizeof(path), CPUS "cpu%d/topology/thread_siblings_list", cpu);
	siblings = read_cpus(path);
	if (CPU_COUNT(&siblings) != 1)
		return false;
	pin->lone_cpu = cpu + 1;
	return true;
}

/* The current CPU if it will do. */
static int choose_cpu(struct ft_pin *pin, bool alone)
{
	int current = sched_getcpu();

	if (current >= 0 && (!alone || is_lone(pin, current)))
		return current;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &pin->affinity) && is_lone(pin, cpu))
			return cpu;
	return ft_fail(ENOTSUP,
		       "each CPU that it may use has an SMT sibling; run \"echo off > " CPUS
		       "smt/control\"");
}

/* 0 if real-time scheduling is not granted. */
static int granted_priority(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_RTPRIO, &limit);
	if (limit.rlim_cur >= TOP_PRIORITY || ft_has_capability(CAP_SYS_NICE))
		return TOP_PRIORITY;
	return (int)limit.rlim_cur;
}

int ft_pin_check(void)
{
	if (granted_priority())
		return 0;
	return ft_fail(
		ENOTSUP,
		"RLIMIT_RTPRIO is 0; set LimitRTPRIO=99 in the unit, or rtprio in limits.conf");
}

int ft_pin_check_alone(void)
{
	struct ft_pin pin = { 0 };

	sched_getaffinity(0, sizeof(pin.affinity), &pin.affinity);
	return choose_cpu(&pin, true) < 0 ? -ENOTSUP : 0;
}

int ft_pin_take(struct ft_pin *pin, bool alone)
{
	struct sched_param realtime = { .sched_priority = granted_priority() };
	int cpu;

	if (!realtime.sched_priority)
		return ft_pin_check();
	pin->policy = sched_getscheduler(0);
	if (pin->policy < 0 || sched_getparam(0, &pin->parameters) ||
	    sched_getaffinity(0, sizeof(pin->affinity), &pin->affinity))
		return ft_fail(ENOTSUP, "its scheduling cannot be read: %s", ft_strerror(errno));
	cpu = choose_cpu(pin, alone);
	if (cpu < 0)
		return cpu;
	if (move_to(cpu))
		return ft_fail(ENOTSUP, "it cannot be pinned to CPU %d: %s", cpu,
			       ft_strerror(errno));

	/* Children and new threads must not inherit a priority that could starve the core. */
	if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &realtime)) {
		ft_error_set(
			"SCHED_FIFO is refused: %s; check RestrictRealtime and the cgroup's real-time share",
			ft_strerror(errno));
		sched_setaffinity(0, sizeof(pin->affinity), &pin->affinity);
		return -ENOTSUP;
	}
	pin->held = true;
	return 0;
}

void ft_pin_give_back(struct ft_pin *pin)
{
	/* Only a privileged thread may clear SCHED_RESET_ON_FORK again. */
	if (sched_setscheduler(0, pin->policy, &pin->parameters))
		sched_setscheduler(0, pin->policy | SCHED_RESET_ON_FORK, &pin->parameters);
	sched_setaffinity(0, sizeof(pin->affinity), &pin->affinity);
	pin->held = false;
}

void ft_pin_seek_quiet_core(void)
{
	static _Atomic unsigned int turn;
	cpu_set_t quiet = read_cpus(CPUS "isolated"), tickless = read_cpus(CPUS "nohz_full");
	unsigned int skip;

	CPU_AND(&quiet, &quiet, &tickless);
	if (!CPU_COUNT(&quiet) || CPU_ISSET(sched_getcpu(), &quiet))
		return;
	/* The scheduler does not balance isolated cores, so threads take them in turn. */
	skip = turn++ % (unsigned int)CPU_COUNT(&quiet);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &quiet) && !skip-- && move_to(cpu))
			ft_warn("cannot move to the interrupt-free CPU %d: %s; add it to the cpuset",
				cpu, ft_strerror(errno));
}
