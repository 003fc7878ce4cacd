// SPDX-License-Identifier: MIT
/*
 * Pads the open calls before _exit() or abort(), in which an uncaught exception and a
 * failed assertion end. The end of a process closes its sockets, which a client can time.
 */
#include "reply.h"
#include "tree.h"

#include <core/base/os.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

static void after_fork_in_parent(void)
{
	ft_hold.has_forked = true;
}

/* The child has read no request yet. */
static void after_fork_in_child(void)
{
	ft_sites_fork();
	ft_hold.has_forked = false;
	memset(ft_hold.recent, -1, sizeof(ft_hold.recent));
}

/*
 * A child of vfork() or posix_spawn() sees its parent's calls, and libc takes it for the
 * parent's thread. The kernel does not, and lets no other process read a thread's clock.
 */
static bool owns_its_calls(void)
{
	struct timespec time;
	clockid_t clock;

	return !pthread_getcpuclockid(pthread_self(), &clock) &&
	       !ft_syscall(SYS_clock_gettime, clock, &time);
}

static bool on_ending(struct ft_frame *frame, struct ft_call *call)
{
	/* The pad's own failures end here too. */
	bool in_callback = ft_set_in_callback(true);

	(void)frame;
	(void)call;
	if (!in_callback && ft_frames_size() && owns_its_calls())
		ft_frames_jump(0, UINTPTR_MAX);
	if (!in_callback)
		ft_hold_exit();
	ft_set_in_callback(in_callback);
	return false;
}

/* The exec may fail, so the calls stay open, with a new span. */
void ft_endings_exec(void)
{
	ft_hold_exit();
	if (ft_self.nest.depth && ft_link_connected(&ft_self.link) && ft_frames_size() &&
	    owns_its_calls() && ft_nest_restart(0, true))
		ft_die("%s", fixed_time_error());
}

void ft_endings_watch(const struct ft_object *object)
{
	static const char *const symbols[] = { "_exit", "abort" };

	if (object->is_program)
		pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
	if (!ft_object_is_named(object, "libc.so.6"))
		return;
	for (size_t i = 0; i < FT_ARRAY_SIZE(symbols); i++) {
		struct ft_probe *probe = ft_allocate(sizeof(*probe));

		probe->enter = on_ending;
		ft_watch_place(probe, object, symbols[i]);
	}
}
