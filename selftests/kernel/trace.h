/* SPDX-License-Identifier: MIT */
/* Sees each cleanse in the kernel's trace: on which CPU, in which task, and in what order. */
#ifndef KSELFTEST_TRACE_H
#define KSELFTEST_TRACE_H

#include "support.h"

#define TRACING "/sys/kernel/tracing/"

/* Gives a descriptor through which any user's text enters the trace. */
static inline int trace_cleanses(void)
{
	if (write_text(TRACING "kprobe_events", "p:cleanse fixedtime:ft_cleanse") ||
	    write_text(TRACING "events/kprobes/cleanse/enable", "1"))
		err(1, "cannot trace cleanses");
	return must(open(TRACING "trace_marker", O_WRONLY));
}

static inline void stop_tracing(const char *probe)
{
	char path[128];

	snprintf(path, sizeof(path), TRACING "events/kprobes/%s/enable", probe);
	write_text(path, "0");
	close(must(open(TRACING "kprobe_events", O_WRONLY | O_TRUNC)));
	close(must(open(TRACING "trace", O_WRONLY | O_TRUNC)));
}

/* Stops. Counts the cleanses between the texts "from" and "to" whose line contains @words. */
static inline int cleanses_traced(const char *words)
{
	FILE *trace = fopen(TRACING "trace", "re");
	int count = 0, marks = 0;
	char line[256];

	while (trace && fgets(line, sizeof(line), trace)) {
		marks += strstr(line, marks ? "write: to" : "write: from") != NULL;
		count += marks == 1 && strstr(line, " cleanse: ") && strstr(line, words);
	}
	if (marks != 2)
		errx(1, "the trace has %d of its two marks", marks);
	fclose(trace);
	stop_tracing("cleanse");
	return count;
}

#endif
