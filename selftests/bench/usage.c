// SPDX-License-Identifier: MIT
/*
 * Has some threads make empty calls, and prints what that used: wall and CPU
 * time, overtimes, and the memory that each thread took.
 */
#include <err.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "methods.h"

#define MAX_THREADS 256

struct snapshot {
	double wall_ns, cpu_ns, mapped, resident;
};

static struct method method;
static pthread_barrier_t barrier;
static long calls;

/* Long enough to be hooked. */
void __attribute__((noinline)) bench_nothing(uintptr_t input)
{
	__asm__ volatile(".nops 8" : : "r"(input));
}

static void *make_calls(void *unused)
{
	struct method mine = method;

	pthread_barrier_wait(&barrier); /* all exist */
	pthread_barrier_wait(&barrier);
	for (long i = 0; i < calls; i++)
		mine.run(&mine, &(struct call){ 0 });
	__atomic_fetch_add(&method.overtimes, mine.overtimes, __ATOMIC_RELAXED);
	pthread_barrier_wait(&barrier); /* all are done, and still hold their memory */
	pthread_barrier_wait(&barrier);
	return unused;
}

static double bytes_of(const char *path, const char *field)
{
	FILE *file = fopen(path, "re");
	char line[256];

	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, field, strlen(field))) {
			fclose(file);
			return 1024 * strtod(line + strlen(field), NULL);
		}
	}
	errx(1, "%s has no %s", path, field);
}

static void note_memory(struct snapshot *snapshot)
{
	snapshot->mapped = bytes_of("/proc/self/status", "VmSize:");
	snapshot->resident = bytes_of("/proc/self/smaps_rollup", "Rss:");
}

static void note_time(struct snapshot *snapshot)
{
	struct timespec cpu;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
	snapshot->cpu_ns = (double)cpu.tv_sec * FT_NS_PER_S + (double)cpu.tv_nsec;
	snapshot->wall_ns = (double)ft_clock_monotonic();
}

/* A thread has its thread-local storage from birth, so no difference would show it. */
static int add_tls(struct dl_phdr_info *object, size_t size, void *total)
{
	(void)size;
	for (int i = 0; strstr(object->dlpi_name, "libfixedtime") && i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(double *)total += (double)object->dlpi_phdr[i].p_memsz;
	return 0;
}

/* Threads take the CPUs in turn: the scheduler may leave two on one for a long while. */
static void start_thread(pthread_t *thread, int index)
{
	cpu_set_t allowed, one;
	int cpu = -1;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(1, "sched_getaffinity");
	for (int skip = index % CPU_COUNT(&allowed); skip >= 0; skip -= CPU_ISSET(cpu, &allowed))
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (pthread_create(thread, NULL, make_calls, NULL) ||
	    pthread_setaffinity_np(*thread, sizeof(one), &one))
		errx(1, "cannot start thread %d on CPU %d", index, cpu);
}

int main(int argc, char **argv)
{
	int count = argc == 5 ? (int)strtol(argv[3], NULL, 10) : 0;
	pthread_t threads[MAX_THREADS];
	struct snapshot before, after;
	double tls = 0;

	if (count < 1 || count > MAX_THREADS)
		errx(2, "usage: usage METHOD BUDGET_NS THREADS CALLS");
	calls = strtol(argv[4], NULL, 10);
	method = method_named(argv[1], &(struct subject){ .work = bench_nothing },
			      strtod(argv[2], NULL));
	pthread_barrier_init(&barrier, NULL, count + 1);
	for (int i = 0; i < count; i++)
		start_thread(&threads[i], i);

	pthread_barrier_wait(&barrier);
	note_memory(&before);
	note_time(&before);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	note_time(&after);
	note_memory(&after);
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);

	dl_iterate_phdr(add_tls, &tls);
	printf("{\"wall_ns\": %.0f, \"cpu_ns\": %.0f, \"overtimes\": %" PRIu64
	       ", \"mapped\": %.0f, \"resident\": %.0f}\n",
	       after.wall_ns - before.wall_ns, after.cpu_ns - before.cpu_ns, overtimes_of(&method),
	       (after.mapped - before.mapped) / count + tls,
	       (after.resident - before.resident) / count + tls);
	return 0;
}
