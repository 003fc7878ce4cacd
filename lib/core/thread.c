// SPDX-License-Identifier: MIT
/* A thread's life: its first call, a fork, and its exit. */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "core/modes/transaction.h"
#include "core/modes/watchdog.h"
#include "core/report/status.h"
#include "reply.h"
#include "thread.h"

FT_THREAD_LOCAL struct ft_thread ft_self;
const struct ft_reply_holder *ft_reply_holder;

static pthread_key_t exit_key;

static void on_thread_exit(void *unused)
{
	(void)unused;
	if (ft_self.nest.depth)
		ft_self.abandon();
	ft_link_release(&ft_self.link);
	ft_transaction_release();
	if (ft_self.watch)
		ft_self.watch->clock = 0;
	ft_self.watch = NULL;
}

int ft_thread_init(void)
{
	int error = pthread_key_create(&exit_key, on_thread_exit);

	return error ? ft_fail(error, "cannot make a thread key: %s", ft_strerror(error)) : 0;
}

static void note_level(const struct ft_thread *thread)
{
	uint32_t level = ft_thread_level(thread), known = ft_status->level;

	while (!known || level < known) {
		if (!atomic_compare_exchange_weak(&ft_status->level, &known, level))
			continue;
		if (known)
			ft_warn("%s has dropped from isolation to padding: %s",
				program_invocation_short_name, ft_link_problem(&thread->link));
		break;
	}
}

static int connect_thread(struct ft_thread *thread)
{
	static _Atomic unsigned int threads_seen;
	int cancel_state = ft_os_defer_cancel(), error = ft_link_connect(&thread->link);

	if (!error) {
		thread->shard = threads_seen++ % FT_STATUS_SHARDS;
		pthread_setspecific(exit_key, thread);
		note_level(thread);
	}
	ft_os_allow_cancel(cancel_state);
	return error;
}

int ft_thread_connect(struct ft_thread *thread)
{
	/* A child forked inside an interval finishes it unconnected: its bases are the parent's. */
	return ft_link_connected(&thread->link) || thread->nest.depth ? 0 : connect_thread(thread);
}

/*
 * A server's worker usually gives up root, and with it the device, before its
 * first protected call. So root's children attach while they still can.
 */
void ft_thread_fork(void)
{
	struct ft_thread *thread = &ft_self;

	ft_watchdog_fork();
	thread->watch = NULL;
	if (thread->nest.depth) {
		ft_link_random(&thread->link, thread->nest.span.noise, FT_NOISE_BYTES);
		if (ft_status->level > FIXED_TIME_LEVEL_PADDING)
			ft_warn("forked inside [%s]; the child finishes it at padding",
				ft_outermost(&thread->nest)->name);
	} else if (ft_status->level > FIXED_TIME_LEVEL_PADDING && !geteuid()) {
		connect_thread(thread);
	}
}
