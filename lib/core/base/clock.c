// SPDX-License-Identifier: MIT
/* Chooses the clock, and measures its rate and its cost. */
#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "clock.h"
#include "ticks.h"
#include "error.h"
#include "os.h"

#define CLOCKSOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define CALIBRATION_NS 1000000
#define TRIALS 16
#define BATCH 8

struct ft_clock ft_clock;

/*
 * dlsym() may allocate. The vDSO's whole file is mapped, section headers and all.
 * Linux links it at zero, but gVisor does not, so a symbol's value is no offset.
 */
static void *find_in_vdso(const char *name, void *fallback)
{
	char *base = (char *)getauxval(AT_SYSINFO_EHDR);
	const Elf64_Ehdr *header = (const void *)base;

	for (int i = 0; base && i < header->e_shnum; i++) {
		const Elf64_Shdr *sections = (const void *)(base + header->e_shoff);
		const Elf64_Sym *symbols = (const void *)(base + sections[i].sh_offset);

		if (sections[i].sh_type != SHT_DYNSYM)
			continue;
		for (size_t n = 0; n < sections[i].sh_size / sizeof(*symbols); n++)
			if (!strcmp(base + sections[sections[i].sh_link].sh_offset +
					    symbols[n].st_name,
				    name))
				return base + sections[i].sh_offset +
				       (symbols[n].st_value - sections[i].sh_addr);
	}
	return fallback;
}

static int gettime_by_system_call(clockid_t clock, struct timespec *time)
{
	return (int)ft_syscall(SYS_clock_gettime, clock, time);
}

/* A CLOCK_MONOTONIC reading that was taken between two ticks. */
struct bracket {
	uint64_t before, ns, after;
};

static struct bracket tightest_bracket(void)
{
	struct bracket best = { .after = UINT64_MAX };

	for (int i = 0; i < TRIALS; i++) {
		struct bracket next;

		next.before = ft_x86_tsc();
		next.ns = ft_clock_monotonic();
		next.after = ft_x86_tsc();
		if (next.after - next.before < best.after - best.before)
			best = next;
	}
	return best;
}

/* Takes the outer ticks of both brackets: the rate errs high, so no budget comes out short. */
static uint64_t tsc_rate(void)
{
	struct bracket first = tightest_bracket(), last;

	do {
		last = tightest_bracket();
	} while (last.ns - first.ns < CALIBRATION_NS);
	if (last.after <= first.before)
		return 0;
	return ((unsigned __int128)(last.after - first.before) << FT_RATE_SHIFT) /
	       (last.ns - first.ns);
}

/* The kernel keeps the TSC as its own source only while it is steady and agrees across cores. */
static bool kernel_trusts_tsc(void)
{
	char name[32];

	return ft_os_read_line(CLOCKSOURCE, name, sizeof(name)) && !strcmp(name, "tsc");
}

uint64_t ft_clock_cost(void (*action)(void))
{
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TRIALS; i++) {
		uint64_t start = ft_clock_read(), ticks;

		for (int j = 0; j < BATCH; j++)
			action();
		ticks = ft_clock_read() - start;
		if (ticks < least)
			least = ticks;
	}
	return least / BATCH + 1;
}

static void read_once(void)
{
	ft_clock_read();
}

int ft_clock_init(void)
{
	const char *choice = secure_getenv("FIXEDTIME_CLOCK");
	struct timespec step = { 0 };
	typeof(clock_getres) *getres = find_in_vdso("__vdso_clock_getres", clock_getres);
	uint64_t rate = 0;

	ft_clock_gettime = find_in_vdso("__vdso_clock_gettime", gettime_by_system_call);
	if (choice && strcmp(choice, "monotonic") != 0)
		return ft_fail(EINVAL, "FIXEDTIME_CLOCK is \"%s\"; unset it or write monotonic",
			       choice);
	if (getres(CLOCK_MONOTONIC, &step) || !ft_clock_monotonic())
		return ft_fail(
			ENOTSUP,
			"cannot read CLOCK_MONOTONIC; let clock_gettime and clock_getres through any seccomp filter");
	if (!choice && kernel_trusts_tsc())
		rate = tsc_rate();

	/* The file exists only under CONFIG_IRQ_TIME_ACCOUNTING. */
	ft_clock.omits_softirqs = ft_os_read_line("/proc/pressure/irq", (char[2]){ 0 }, 2);
	ft_clock.tsc = rate;
	ft_clock.rate = rate ? rate : 1ULL << FT_RATE_SHIFT;
	ft_clock.read_cost = ft_clock_cost(read_once);
	ft_clock.step = rate ? 1 : (uint64_t)step.tv_nsec;
	return 0;
}
