// SPDX-License-Identifier: MIT
/*
 * Times a workload on random secrets, plain and converted, from warm and from
 * flushed caches and predictors. The ways take turns. Prints a line of the
 * nanoseconds of each way's call, in the order of enum way, for each turn.
 */
#include <link.h>

#include "../leakage/rows.h"
#include "calls.h"

#define STACK_FLUSHED 4096
/* Calls on other secrets, after which a way is warm. */
#define WARM_UP 3

enum way { NOTHING, PLAIN, CONVERTED_WARM, PLAIN_FLUSHED, CONVERTED_FLUSHED, WAYS };

static union secret secrets[WARM_UP + 1];

static void do_nothing(void)
{
}

static int flush_if_holding(struct dl_phdr_info *object, size_t size, void *function)
{
	Dl_info holder;

	(void)size;
	if (!dladdr(function, &holder) || (uintptr_t)holder.dli_fbase != object->dlpi_addr)
		return 0;
	for (const Elf64_Phdr *part = object->dlpi_phdr;
	     part < object->dlpi_phdr + object->dlpi_phnum; part++)
		if (part->p_type == PT_LOAD)
			ft_x86_evict((void *)(object->dlpi_addr + part->p_vaddr), part->p_memsz);
	return 1;
}

/* The workload's code, tables, arguments and stack leave every cache. The TLB stays warm. */
static void flush(void *function)
{
	if (!dl_iterate_phdr(flush_if_holding, function))
		errx(1, "the workload's library is not loaded");
	ft_x86_displace_branches();
	ft_x86_evict(secrets, sizeof(secrets));
	ft_x86_evict(&keymap, sizeof(keymap));
	ft_x86_evict(modulus, sizeof(modulus));
	ft_x86_evict(output, RSA_LIMBS * sizeof(*output));
	ft_x86_evict((char *)__builtin_frame_address(0) - STACK_FLUSHED, STACK_FLUSHED);
}

static uint64_t time_call(caller *call, void *function, bool flushed)
{
	uint64_t start;

	draw(secrets, sizeof(secrets));
	for (int i = 0; i < WARM_UP && !flushed; i++)
		call(function, &secrets[i]);
	if (flushed)
		flush(function);
	ft_x86_drain();
	start = ft_x86_tsc();
	call(function, &secrets[WARM_UP]);
	return ft_x86_tsc() - start;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: workload-cost PLAIN CONVERTED FUNCTION MILLISECONDS");

	void *plain = symbol_of(argv[1], argv[3]), *converted = symbol_of(argv[2], argv[3]);
	void *functions[WAYS] = { do_nothing, plain, converted, plain, converted };
	uint64_t first_ns = ft_clock_monotonic(), first_tick = ft_x86_tsc(), ns;
	caller *call = caller_of(argv[3]);

	do {
		uint64_t ticks[WAYS];

		for (enum way way = 0; way < WAYS; way++)
			ticks[way] = time_call(call, functions[way], way >= PLAIN_FLUSHED);
		ns = ft_clock_monotonic() - first_ns;

		double tick_ns = (double)ns / (double)(ft_x86_tsc() - first_tick);

		for (enum way way = 0; way < WAYS; way++)
			printf("%.1f%c", (double)ticks[way] * tick_ns, way < WAYS - 1 ? ' ' : '\n');
	} while (ns < strtoull(argv[4], NULL, 10) * 1000000);
	return 0;
}
