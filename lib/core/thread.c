// SPDX-License-Identifier: MIT
/* A thread's life: its first call, a fork, and its exit. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/modes/transaction.h"
#include "core/modes/watchdog.h"
#include "core/report/status.h"
#include "nest.h"
#include "reply.h"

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

void ft_thread_shelve(struct ft_thread *thread)
{
	struct ft_inherited *shelved = ft_os_map(sizeof(*shelved), MAP_PRIVATE);

	if (!shelved)
		ft_die("a child of [%s] is out of memory", ft_outermost(&thread->nest)->name);
	*shelved = (struct ft_inherited){ thread->nest, thread->inherited };
	thread->inherited = shelved;
	thread->nest.depth = 0;
	thread->nest.pinned_for_call = false;
}

bool ft_thread_unshelve(struct ft_thread *thread)
{
	struct ft_inherited *shelved = thread->inherited;
	struct ft_span *span = &thread->nest.span;

	if (thread->nest.depth || !shelved)
		return false;
	shelved->nest.busy = thread->nest.busy;
	thread->nest = shelved->nest;
	thread->inherited = shelved->older;
	munmap(shelved, sizeof(*shelved));

	/* The counters, the CPU clock, the core and the noise were the parent's. */
	span->credit.page = NULL;
	span->credit.clocked = false;
	if (thread->link.page->counters)
		span->credit.base.blocks = thread->link.page->counters->blocks;
	thread->nest.pinned_for_call = false;
	ft_link_random(&thread->link, span->noise, FT_NOISE_BYTES);
	/* A worker's whole life is no overrun of the call that started it. */
	span->is_over |=
		ft_nest_is_stale(&thread->nest, span->deadline.start_ns, ft_clock_monotonic());
	return true;
}

int ft_thread_connect(struct ft_thread *thread)
{
	if (ft_link_connected(&thread->link))
		return 0;
	/* _Fork() and clone() run no handler, but the kernel has wiped the link's page. */
	if (thread->nest.depth)
		ft_thread_shelve(thread);
	return connect_thread(thread);
}

/*
 * A server's worker usually gives up root, and with it the device, before its
 * first protected call. So root's children attach while they still can.
 */
void ft_thread_fork(void)
{
	struct ft_thread *thread = &ft_self;
	bool has_module = ft_status->level > FIXED_TIME_LEVEL_PADDING;

	ft_watchdog_fork();
	thread->watch = NULL;
	if (thread->nest.depth && has_module)
		ft_warn("forked inside [%s]; the child finishes it at padding",
			ft_outermost(&thread->nest)->name);
	if (thread->nest.depth)
		ft_thread_shelve(thread);
	if (has_module && !geteuid())
		connect_thread(thread);
}
