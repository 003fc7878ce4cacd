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
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* What the tracer runs on, and the unwinder, which must see its real callers. */
static const char untraced[] = ":libc.so.6:ld-linux-x86-64.so.2:linux-vdso.so.1:libgcc_s.so.1:";

struct timer {
	struct ft_probe probe;
	struct trace_function *function;
};

static struct trace *trace;
static const char *program;
static bool is_command; /* the first program to run */
static enum { NATIVE, PYTHON, JAVA, FOREIGN } runtime;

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

	(void)call;
	if (!function->wanted || is_vfork_child())
		return false;
	for (const struct ft_frame *outer = frame->outer; outer; outer = outer->outer)
		if (outer->probe == frame->probe)
			return false;
	thread.innermost = frame;
	frame->cookie = ft_trace_now_ns();
	return true;
}

static void stop_timer(const struct ft_frame *frame)
{
	uint32_t depth = 0;

	for (const struct ft_frame *outer = frame->outer; outer; outer = outer->outer)
		depth++;
	ft_trace_count(trace, function_of(frame), frame->cookie,
		       frame->outer ? function_of(frame->outer) : NULL, depth);
	thread.innermost = frame->outer;
}

/* The local port of a TCP socket; zero for a Unix socket with a name; else -1. */
static int local_port(int fd)
{
	struct sockaddr_in6 local = { 0 }; /* IPv4 keeps its port in the same place */
	socklen_t size = sizeof(local);

	if (getsockname(fd, (struct sockaddr *)&local, &size))
		return -1;
	if (local.sin6_family == AF_INET || local.sin6_family == AF_INET6)
		return ntohs(local.sin6_port) ?: -1;
	return local.sin6_family == AF_UNIX && size > sizeof(local.sin6_family) ? 0 : -1;
}

/*
 * An accepted socket has its listener's name. Any listener counts, as a worker
 * behind a proxy gives its time away when it answers the proxy.
 */
static bool carries_reply(int fd)
{
	if (!trace->is_server)
		return fd == STDOUT_FILENO || fd == STDERR_FILENO;

	int port = local_port(fd);

	return port >= 0 && (trace->listening[port / 8] & (1 << port % 8));
}

static bool on_listen(struct ft_frame *frame, struct ft_call *call)
{
	int saved_errno = errno, port = local_port((int)call->arguments[0]);

	(void)frame;
	if (port >= 0)
		trace->listening[port / 8] |= 1 << port % 8;
	errno = saved_errno;
	return false;
}

/* A static program never loads the tracer, so the command looks at what was started. */
static bool on_execve(struct ft_frame *frame, struct ft_call *call)
{
	const char *path = (const char *)call->arguments[0];
	uint32_t index = trace->surveyed ? TRACE_MAX_PROGRAMS : trace->program_count++;

	(void)frame;
	if (path && index < TRACE_MAX_PROGRAMS)
		trace->programs[index] = ft_trace_store(trace, path);
	call->arguments[2] = (uintptr_t)ft_environment_restore((char **)call->arguments[2]);
	return false;
}

static void mark_replies(struct trace_function *function)
{
	function->replies = true;
}

static void mark_reads(struct trace_function *function)
{
	function->reads = true;
}

static void mark_open(void (*mark)(struct trace_function *))
{
	for (const struct ft_frame *open = thread.innermost; open; open = open->outer)
		mark(function_of(open));
	ft_calls_mark(mark);
}

static bool on_read(struct ft_frame *frame, struct ft_call *call)
{
	int saved_errno = errno;

	(void)frame;
	if (trace->is_server && carries_reply((int)call->arguments[0]))
		mark_open(mark_reads);
	errno = saved_errno;
	return false;
}

static bool on_write(struct ft_frame *frame, struct ft_call *call)
{
	int saved_errno = errno;

	(void)frame;
	if (carries_reply((int)call->arguments[0])) {
		trace->replier = gettid();
		mark_open(mark_replies);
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
		{ "listen", { .enter = on_listen } },  { "execve", { .enter = on_execve } },
		{ "read", { .enter = on_read } },      { "readv", { .enter = on_read } },
		{ "recv", { .enter = on_read } },      { "recvfrom", { .enter = on_read } },
		{ "recvmsg", { .enter = on_read } },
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

/* Go and V8 walk their own stacks, and crash on the return address of a probe. */
static void notice_runtime(const struct ft_object *object)
{
	if (object->is_program)
		program = strdup(object->path);
	if (object->is_go) {
		runtime = FOREIGN;
	} else if (ft_symbol_address(object, "napi_create_function")) {
		runtime = FOREIGN;
		if (!trace->node && program)
			trace->node = ft_trace_store(trace, program);
	} else if (object->is_program && !strncmp(basename(object->path), "python", 6)) {
		runtime = PYTHON;
	} else if (ft_symbol_address(object, "JLI_Launch") ||
		   (object->is_program && !strcmp(basename(object->path), "java"))) {
		runtime = JAVA;
	} else if (ft_symbol_address(object, "JNI_CreateJavaVM")) {
		runtime = JAVA;
		if (!ft_trace_is_listed(trace->skip, object))
			ft_java_follow(trace, object);
	}
	if (ft_symbol_address(object, "Py_IsInitialized") &&
	    !ft_trace_is_listed(trace->skip, object)) {
		ft_python_follow(trace, object);
		if (object->is_program)
			runtime = PYTHON;
	}
}

/* A Python or Java program's native code counts towards the function that called it. */
static bool is_traced(const struct ft_object *object)
{
	if (runtime == FOREIGN || ft_trace_is_listed(untraced, object) ||
	    ft_trace_is_listed(trace->skip, object) || is_ours(object) ||
	    ft_symbol_address(object, "Py_IsInitialized"))
		return false;
	return ft_trace_is_listed(trace->inside, object) ||
	       (runtime == NATIVE && !strstr(object->path, ".cpython-"));
}

static void on_loaded(const struct ft_object *object)
{
	static bool watching;

	if (!watching && ft_object_is_named(object, "libc.so.6")) {
		watch_libc(object);
		watching = true;
	}
	notice_runtime(object);
	if (!is_traced(object))
		return;

	struct trace_object *entry = ft_trace_catalogue(trace, object);
	/* Never unmapped, as a frame may outlive its library. The program's allocator is traced. */
	struct timer *timers = mmap(NULL, (entry->count + 1) * sizeof(*timers),
				    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ft_function code;

	if (timers == MAP_FAILED)
		ft_refuse("out of memory");
	if (is_command && object->is_relocated)
		entry->with_command = true;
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
	ft_environment_keep(trace);
	is_command = !trace->program_count;
	ft_loader_follow(&client);
	errno = 0;
}
