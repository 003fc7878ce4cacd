// SPDX-License-Identifier: MIT
/* The library that "fixedtime find" preloads: it counts and times calls in the shared table. */
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <patch/probe.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* What the tracer runs on, and the unwinder, which must see its real callers. */
static const char untraced[] = ":libc.so.6:ld-linux-x86-64.so.2:linux-vdso.so.1:libgcc_s.so.1:";

struct timer {
	struct ft_probe probe;
	struct trace_function *function;
};

static struct trace *trace;

static __thread __attribute__((tls_model("initial-exec"))) struct {
	const struct ft_frame *innermost;
	pid_t vforked_from;
} thread;

void ft_refuse(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	dprintf(STDERR_FILENO, "fixedtime: cannot trace: ");
	vdprintf(STDERR_FILENO, format, arguments);
	dprintf(STDERR_FILENO, "\n");
	va_end(arguments);
	abort();
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static struct trace_function *function_of(const struct ft_frame *frame)
{
	return ((const struct timer *)frame->probe)->function;
}

/* The child shares our frames, and would leave its own open when it calls exec. */
static bool is_vfork_child(void)
{
	if (thread.vforked_from && thread.vforked_from == getpid())
		thread.vforked_from = 0;
	return thread.vforked_from;
}

static bool start_timer(struct ft_frame *frame, struct ft_call *call)
{
	struct trace_function *function = function_of(frame);
	uint32_t depth = 0;

	(void)call;
	if (!function->wanted || is_vfork_child())
		return false;
	for (const struct ft_frame *outer = frame->outer; outer; outer = outer->outer, depth++)
		if (outer->probe == frame->probe)
			return false;
	function->depth = depth;
	function->caller = frame->outer ? function_of(frame->outer) - trace->functions + 1 : 0;
	thread.innermost = frame;
	frame->cookie = now_ns();
	return true;
}

static void stop_timer(const struct ft_frame *frame)
{
	function_of(frame)->ns += now_ns() - frame->cookie;
	function_of(frame)->calls++;
	thread.innermost = frame->outer;
}

static bool carries_reply(int fd)
{
	struct sockaddr_in6 local = { 0 }; /* IPv4 keeps its port in the same place */
	socklen_t size = sizeof(local);

	if (!trace->port)
		return fd == STDOUT_FILENO || fd == STDERR_FILENO;
	return !getsockname(fd, (struct sockaddr *)&local, &size) && local.sin6_family != AF_UNIX &&
	       ntohs(local.sin6_port) == trace->port;
}

static bool on_write(struct ft_frame *frame, struct ft_call *call)
{
	int saved_errno = errno;

	(void)frame;
	if (carries_reply((int)call->arguments[0])) {
		trace->replier = gettid();
		for (const struct ft_frame *open = thread.innermost; open; open = open->outer)
			function_of(open)->replies = true;
	}
	errno = saved_errno;
	return false;
}

static bool on_vfork(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	(void)call;
	thread.vforked_from = getpid();
	return false;
}

static void watch_libc(const struct ft_object *libc)
{
	static struct watch {
		const char *symbol;
		struct ft_probe probe;
	} watches[] = {
		{ "write", { .enter = on_write } },    { "writev", { .enter = on_write } },
		{ "send", { .enter = on_write } },     { "sendto", { .enter = on_write } },
		{ "sendmsg", { .enter = on_write } },  { "sendmmsg", { .enter = on_write } },
		{ "sendfile", { .enter = on_write } }, { "vfork", { .enter = on_vfork } },
	};

	for (size_t i = 0; i < sizeof(watches) / sizeof(*watches); i++) {
		const char *refusal = "it is missing";
		struct ft_function code;

		if (ft_object_function(libc, ft_symbol_address(libc, watches[i].symbol), 0, &code))
			refusal = ft_probe_place(&watches[i].probe, &code);
		if (refusal)
			ft_refuse("cannot watch libc's %s: %s", watches[i].symbol, refusal);
	}
}

static bool is_ours(const struct ft_object *object)
{
	return object->map->l_ld == _DYNAMIC ||
	       ft_symbol_address(object, "ZydisDecoderDecodeInstruction") ||
	       ft_symbol_address(object, "ZycoreGetVersion");
}

static void on_loaded(const struct ft_object *object)
{
	static bool watching;

	if (!watching && ft_object_is_named(object, "libc.so.6")) {
		watch_libc(object);
		watching = true;
	}
	if (ft_trace_is_listed(untraced, object) || ft_trace_is_listed(trace->skip, object) ||
	    is_ours(object))
		return;

	const struct trace_object *entry = ft_trace_catalogue(trace, object);
	/* Never unmapped, as a frame may outlive its library. The program's allocator is traced. */
	struct timer *timers = mmap(NULL, (entry->count + 1) * sizeof(*timers),
				    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ft_function code;

	if (timers == MAP_FAILED)
		ft_refuse("out of memory");
	for (size_t i = 0; i < entry->count; i++) {
		struct trace_function *function = &trace->functions[entry->first + i];

		if (!function->wanted || !ft_object_function_at(object, i, &code))
			continue;
		timers[i] =
			(struct timer){ { .enter = start_timer, .leave = stop_timer }, function };
		/* What cannot be probed cannot be hooked either. Its caller gets its time. */
		if (ft_probe_place(&timers[i].probe, &code))
			function->wanted = false;
	}
}

static void on_unloaded(const struct link_map *map)
{
	(void)map;
}

/* Linked with -z initfirst, to patch before any constructor starts a thread or sets environ. */
static void __attribute__((constructor)) start(int argc, char **argv, char **envp)
{
	static const struct ft_loader_client client = { .loaded = on_loaded,
							.unloaded = on_unloaded };
	const char *path;
	int fd;

	(void)argc;
	(void)argv;
	if (!environ)
		environ = envp;
	path = secure_getenv("FIXEDTIME_TRACE");
	if (!path)
		return;
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		ft_refuse("cannot open %s: %m; start the program as the user that it runs as",
			  path);
	trace = mmap(NULL, sizeof(*trace), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (trace == MAP_FAILED || lseek(fd, 0, SEEK_END) != sizeof(*trace))
		ft_refuse("%s is not the table of this version; reinstall fixedtime", path);
	close(fd);
	ft_loader_follow(&client);
	errno = 0;
}
