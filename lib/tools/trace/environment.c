// SPDX-License-Identifier: MIT
/* Keeps the tracer in programs that are started with a cleared environment, as Dovecot's are. */
#include "trace.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TABLE "FIXEDTIME_TRACE="
#define MAX_KEPT 8

/* Copies, since a server may write its title over the originals. */
static char *kept[MAX_KEPT];
static size_t kept_count;
static const char *table;

static bool starts(const char *text, const char *opening)
{
	return !strncmp(text, opening, strlen(opening));
}

void ft_environment_keep(struct trace *trace)
{
	for (char **entry = environ; *entry && kept_count < MAX_KEPT; entry++) {
		if (!starts(*entry, "FIXEDTIME_TRACE") && !starts(*entry, "LD_PRELOAD="))
			continue;
		kept[kept_count] = trace->text + ft_trace_store(trace, *entry);
		if (starts(*entry, TABLE))
			table = kept[kept_count] + strlen(TABLE);
		kept_count++;
	}
}

char **ft_environment_restore(char **given)
{
	size_t count = 0;
	char **whole;

	for (; given && given[count]; count++)
		if (starts(given[count], TABLE))
			return given;
	/* A program of another user could not open the table, and would end. */
	if (!table || getuid() != geteuid() || access(table, R_OK | W_OK))
		return given;
	/* The caller may be a child of vfork(), which must not use the allocator. */
	whole = mmap(NULL, (count + kept_count + 1) * sizeof(*whole), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (whole == MAP_FAILED)
		return given;
	if (count)
		memcpy(whole, given, count * sizeof(*whole));
	memcpy(whole + count, kept, kept_count * sizeof(*whole));
	return whole;
}
