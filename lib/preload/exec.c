// SPDX-License-Identifier: MIT
/*
 * Watches the places where libc asks the kernel for an exec. posix_spawn(),
 * system(), popen() and the rest of the exec family all end in one of them.
 *
 * This code may run after vfork(), on posix_spawn()'s small stack, or in a
 * signal handler. So it takes no lock, and leaves nothing behind in memory.
 */
#include "reply.h"
#include "tree.h"

#include <core/base/error.h>
#include <core/base/os.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define STACK_ROOM 8192
#define ALLOWED "FIXEDTIME_UNPROTECTED"

struct request {
	int folder;
	const char *path;
	const char *const *words, *const *environment;
	int flags;
};

struct watch {
	struct ft_probe probe;
	int *(*errno_location)(void); /* each dlmopen() namespace has a libc of its own */
};

/* For a large environment. After vfork() it stays with the parent's thread, which reuses it. */
static FT_THREAD_LOCAL struct {
	void *memory;
	size_t size;
} spare;

static void *spare_memory(size_t size)
{
	if (size <= spare.size)
		return spare.memory;
	if (spare.size)
		munmap(spare.memory, spare.size);
	spare.memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	spare.size = spare.memory == MAP_FAILED ? 0 : size;
	return spare.size ? spare.memory : NULL;
}

/* A security module judges the file that is named, and not a script's interpreter. */
static void heed_confinement(const char *path, struct ft_successor *next)
{
	enum ft_helper_fate fate = next->obstacle ? FT_HELPER_KEPT : ft_confinement_foresee(path);

	if (fate == FT_HELPER_KEPT)
		return;
	snprintf(next->path, sizeof(next->path), "%.*s", (int)sizeof(next->path) - 1, path);
	next->is_named = ft_successor_may_launch((const char *[]){ path, NULL }, "", false);
	next->is_in_doubt = fate == FT_HELPER_IN_DOUBT;
	if (next->is_in_doubt)
		return;
	next->obstacle =
		"starts in another SELinux domain, so it ignores LD_PRELOAD; allow noatsecure for that transition";
	next->passes_variables = false;
}

static bool read_next(const struct request *request, struct ft_successor *next)
{
	bool is_plain = request->folder == AT_FDCWD || request->path[0] == '/';
	const char *path = request->path;
	char by_folder[PATH_MAX];

	if (!is_plain) {
		snprintf(by_folder, sizeof(by_folder), "/proc/self/fd/%d%s%s", request->folder,
			 path[0] ? "/" : "", path);
		path = by_folder;
	}
	/* With no /proc the file goes unread, but the variables must still pass. */
	if (!ft_successor_read(path, next))
		return !is_plain;
	heed_confinement(path, next);
	return true;
}

static bool is_allowed(const struct ft_successor *next, const char *started_as)
{
	const char *names[] = { basename(next->path), basename(started_as) };
	size_t length;

	for (const char *list = ft_carried(ALLOWED) ?: ""; *list; list += length + !!list[length]) {
		length = strcspn(list, ":");
		for (int i = 0; length && i < 2; i++)
			if (!strncmp(list, names[i], length) && !names[i][length])
				return true;
	}
	return false;
}

/*
 * A launcher such as sudo loses the protection for all that it starts. Until the
 * protected program has been seen, any script may be the one that starts it.
 */
static bool may_lose_target(const struct request *request, const struct ft_successor *next,
			    enum ft_role role)
{
	bool is_awaited = role != FT_ROLE_SERVED;

	if (next->passes_variables)
		return false;
	return (next->is_script && is_awaited) ||
	       (request->words && request->words[0] &&
		ft_successor_may_launch(request->words + 1, getenv("PATH") ?: _PATH_STDPATH,
					is_awaited));
}

static void say_refused(const struct ft_successor *next, enum ft_role role)
{
	char text[1024];

	snprintf(text, sizeof(text), "%s %s, or set " ALLOWED "=%s if %s is not meant for it",
		 next->path, next->obstacle, basename(next->path), ft_lineage.policy);
	/* A start script may have redirected the command's errors. */
	if (role == FT_ROLE_COMMAND && !ft_stderr_is_unchanged() && !fcntl(STDERR_FILENO, F_GETFD))
		dprintf(STDERR_FILENO, "fixedtime: %s\n", text);
	else
		ft_warn("%s", text);
}

/* For a program that cannot load the helper. */
static bool may_run(const struct request *request, const struct ft_successor *next,
		    enum ft_role role)
{
	if (is_allowed(next, request->path))
		return true;
	if (role == FT_ROLE_COMMAND || next->is_named || may_lose_target(request, next, role)) {
		say_refused(next, role);
		if (role == FT_ROLE_COMMAND)
			_exit(FT_EXIT_REFUSED);
		return false;
	}
	if (role == FT_ROLE_LAUNCHED && ft_lineage.is_heard)
		ft_warn("%s runs unprotected: it %s, or set " ALLOWED "=%s if that is right",
			next->path, next->obstacle, basename(next->path));
	return true;
}

/* Fills in the environment to give. Returns 0 or a negative errno. */
static long prepare(struct request *request, const struct ft_successor *next, void *room)
{
	enum ft_role role = ft_lineage_next_role(request->words);
	size_t size = ft_carry_size(request->environment);
	void *memory = size <= STACK_ROOM ? room : spare_memory(size);

	if (next->obstacle && !may_run(request, next, role))
		return -EPERM;
	if (next->is_in_doubt && ft_lineage.is_heard &&
	    (next->is_named || role == FT_ROLE_COMMAND) && !is_allowed(next, request->path))
		ft_warn("%s may run unprotected: AppArmor's Px, Cx and Ux rules, and SELinux without noatsecure, drop LD_PRELOAD; check \"fixedtime status\", and then set " ALLOWED
			"=%s to end this warning",
			next->path, basename(next->path));
	if (!memory)
		return -ENOMEM;
	request->environment = next->passes_variables
				       ? ft_carry_add(request->environment, role, memory)
				       : ft_carry_remove(request->environment, memory);
	return 0;
}

/* Makes the system call here, where the new environment lies on the stack. */
static bool follow(struct ft_call *call, struct request request)
{
	const struct watch *watch = (const struct watch *)call->probe;
	int saved_errno = errno, cancel_state = ft_os_defer_cancel();
	bool in_callback = ft_set_in_callback(true), is_program;
	void *room[STACK_ROOM / sizeof(void *)];
	struct ft_successor next;
	long result = 0;

	is_program = request.path && read_next(&request, &next);
	if (is_program)
		result = prepare(&request, &next, room);
	if (is_program && !result)
		ft_endings_exec();
	/* Now, since after vfork() these are the parent's, and a good exec does not return. */
	ft_set_in_callback(in_callback);
	ft_os_allow_cancel(cancel_state);
	errno = saved_errno;
	if (!is_program)
		return false;

	if (!result && request.folder == AT_FDCWD && !request.flags)
		result = ft_syscall(SYS_execve, request.path, request.words, request.environment);
	else if (!result)
		result = ft_syscall(SYS_execveat, request.folder, request.path, request.words,
				    request.environment, request.flags);
	*watch->errno_location() = (int)-result;
	ft_call_finish(call, -1);
	return false;
}

static struct request request_of(long number, const uint64_t *argument)
{
	if (number == SYS_execve)
		return (struct request){ AT_FDCWD, (void *)argument[0], (void *)argument[1],
					 (void *)argument[2], 0 };
	return (struct request){ (int)argument[0], (void *)argument[1], (void *)argument[2],
				 (void *)argument[3], (int)argument[4] };
}

static bool on_execve(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	return follow(call, request_of(SYS_execve, call->arguments));
}

static bool on_execveat(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	return follow(call, request_of(SYS_execveat, call->arguments));
}

static bool on_fexecve(struct ft_frame *frame, struct ft_call *call)
{
	struct request request = { (int)call->arguments[0], "", (void *)call->arguments[1],
				   (void *)call->arguments[2], AT_EMPTY_PATH };

	(void)frame;
	return request.folder >= 0 && request.words && request.environment && follow(call, request);
}

static bool on_syscall(struct ft_frame *frame, struct ft_call *call)
{
	int number = (int)call->arguments[0];

	(void)frame;
	if (number == SYS_execve || number == SYS_execveat)
		return follow(call, request_of(number, call->arguments + 1));
	ft_traffic_see(call);
	return false;
}

void ft_exec_watch(const struct ft_object *object)
{
	static const struct {
		const char *symbol;
		struct ft_probe probe;
	} places[] = {
		{ "execve", { .enter = on_execve } },
		{ "execveat", { .enter = on_execveat } },
		{ "fexecve", { .enter = on_fexecve } },
		{ "syscall", { .enter = on_syscall, .gate = ft_gate_exec } },
	};

	if (!ft_object_is_named(object, "libc.so.6"))
		return;
	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
		struct watch *watch = ft_allocate(sizeof(*watch));

		watch->probe = places[i].probe;
		if (watch->probe.gate && ft_holds_replies)
			watch->probe.gate = ft_gate_exec_or_hold;
		watch->errno_location = (void *)ft_symbol_address(object, "__errno_location");
		ft_watch_place(&watch->probe, object, places[i].symbol);
	}
}
