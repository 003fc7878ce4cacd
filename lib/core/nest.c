// SPDX-License-Identifier: MIT
/* Opens and closes intervals on a thread: the path of every call but a ticket's. */
#include <errno.h>
#include <string.h>

#include "admit.h"
#include "core/base/clock.h"
#include "core/modes/mode.h"
#include "core/report/status.h"
#include "nest.h"
#include "registry.h"
#include "reply.h"

static void abandon(void);

/* Tells the module which nest the thread is in, so that it can hold a crash to the deadline. */
static void publish(const struct ft_thread *thread, uint32_t phase)
{
	volatile struct fixedtime_control *control = thread->link.page->control;
	const struct ft_deadline *deadline = &thread->nest.span.deadline;

	if (!control)
		return;
	if (phase != FIXEDTIME_PHASE_OUTSIDE) {
		control->clock = ft_clock.tsc ? FIXEDTIME_CLOCK_TSC : FIXEDTIME_CLOCK_MONOTONIC;
		control->start = deadline->start - deadline->prepaid;
		control->budget_ns = ft_deadline_allowed_ns(deadline) + deadline->extra_ns;
		control->entries++;
	}
	control->phase = phase;
}

/* Undoes what the modes have set up. It may come twice, and after a begin that failed. */
static void release(struct ft_thread *thread, const struct ft_plan *plan)
{
	ft_for_each_mode(mode, plan, release)
		mode->release(thread);
	publish(thread, FIXEDTIME_PHASE_OUTSIDE);
}

static int enter_modes(struct ft_thread *thread, const struct ft_plan *plan,
		       const struct ft_request *request)
{
	ft_for_each_mode(mode, plan, enter) {
		int error = mode->enter(thread, plan, request);

		if (error)
			return error;
	}
	return 0;
}

/* Everything whose time may vary comes here, before the clock is read. */
static int prepare(struct ft_thread *thread, const struct ft_plan *plan,
		   const struct ft_request *request)
{
	struct ft_link_page *page = thread->link.page;
	struct ft_span *span = &thread->nest.span;
	int error = 0;

	ft_span_init(span, plan, request->length);
	if (page->control && page->named != plan->interval) {
		page->named = plan->interval;
		memcpy((void *)page->control->name, plan->interval->name, FIXEDTIME_NAME_SIZE - 1);
	}
	if (!page->noise_unspent)
		error = ft_link_random(&thread->link, span->noise, FT_NOISE_BYTES);
	page->noise_unspent = false;
	if (!error && request->is_interpreted)
		error = ft_mode_interpreted(span);
	if (!error && (error = enter_modes(thread, plan, request)))
		release(thread, plan);
	thread->nest.work_error = 0;
	thread->nest.step_depth = 0;
	thread->abandon = abandon;
	return error;
}

/*
 * An end that is missed, by an early return or a longjmp(), would make every
 * later call on the thread a nested one, with no pad. A stop or a long stall
 * looks the same, but only once: its interval then ends.
 */
static int check_not_forgotten(struct ft_nest *nest, const struct fixed_time_interval *interval)
{
	uint64_t start_ns = nest->span.deadline.start_ns, now_ns = ft_clock_monotonic();

	if (nest->span.plan->profiles || !ft_nest_is_stale(nest, start_ns, now_ns))
		return 0;
	ft_error_set(
		"[%s] has no pad of its own inside [%s], which has been open for %llu s; end that on every path, and do not longjmp out of it",
		interval->name, ft_outermost(nest)->name, (now_ns - start_ns) / FT_NS_PER_S);
	if (nest->suspected_ns > start_ns)
		return now_ns - nest->suspected_ns < FT_NS_PER_S ? 0 : -ETIME;
	nest->suspected_ns = now_ns;
	ft_warn("%s", fixed_time_error());
	return 0;
}

static int open_interval(struct ft_thread *thread, struct fixed_time_interval *interval,
			 const struct ft_request *request, uint64_t entry)
{
	struct ft_nest *nest = &thread->nest;
	const struct ft_plan *plan;
	int error = ft_admit(thread, interval, request->length, &plan);

	if (!error && nest->depth)
		error = check_not_forgotten(nest, interval) ?: enter_modes(thread, plan, request);
	else if (!error)
		error = prepare(thread, plan, request);
	if (error)
		return error;

	ft_status_count_call(interval, thread->shard, ft_thread_level(thread));
	if (nest->depth < FT_CHECKED_DEPTH)
		nest->open[nest->depth] = interval->index;
	atomic_signal_fence(memory_order_seq_cst); /* for ft_nest_cut() */
	if (nest->depth++)
		return 0;
	ft_span_begin(&nest->span, thread->link.page, entry);
	publish(thread, FIXEDTIME_PHASE_WORK);
	ft_status_note_rule(interval, nest->span.credit.rule);
	return 0;
}

int ft_nest_open(struct fixed_time_interval *interval, const struct ft_request *request)
{
	uint64_t entry = ft_clock_read();
	int saved_errno = errno, error;

	if (!interval)
		return ft_fail(EINVAL, "fixed_time_begin: the interval is NULL");
	if (ft_self.nest.busy)
		return ft_refuse_reentry(interval);
	if (ft_self.nest.depth && ft_reply_holder)
		ft_reply_holder->expire();
	ft_self.nest.busy++;
	error = open_interval(&ft_self, interval, request, entry);
	if (error)
		ft_counters_of(interval)->refusals++;
	ft_self.nest.busy--;
	errno = saved_errno;
	return error;
}

int fixed_time_begin_length(struct fixed_time_interval *interval, uint64_t length)
{
	return ft_nest_open(interval, &(struct ft_request){ .length = length });
}

int fixed_time_begin(struct fixed_time_interval *interval)
{
	return fixed_time_begin_length(interval, 0);
}

/* Whatever follows counts as the pad. Repeating it does nothing. */
static void end_work(struct ft_thread *thread)
{
	const struct ft_link_page *page = thread->link.page;
	struct ft_nest *nest = &thread->nest;

	if (nest->span.work_end || nest->span.is_over)
		return;
	if (page->control) {
		page->control->phase = FIXEDTIME_PHASE_PAD;
		if (page->counters->blocks != nest->span.credit.base.blocks)
			ft_counters_of(ft_outermost(nest))->violations++;
	}
	ft_for_each_mode(mode, nest->span.plan, end_work)
		mode->end_work(thread);
	ft_span_end_work(&nest->span);
}

uint64_t ft_nest_poll(const struct fixed_time_interval *interval, bool waits)
{
	struct ft_span *span = &ft_self.nest.span;
	uint64_t due, now;

	if (ft_self.nest.depth != 1 || span->plan->interval != interval)
		return 0;
	end_work(&ft_self);
	if (waits) {
		ft_span_approach(span);
		return 0;
	}
	span->is_deferred = true;
	ft_nest_note_block(&ft_self.nest);
	now = ft_clock_read();
	ft_span_poll(span, now, &due);
	return now < due ? ft_ns(due - now, ft_clock.rate) : 0;
}

static int finish(struct ft_thread *thread)
{
	struct ft_nest *nest = &thread->nest;

	end_work(thread);
	ft_span_wait(&nest->span);
	release(thread, nest->span.plan);
	nest->depth = 0;
	return nest->work_error;
}

static int close_interval(struct fixed_time_interval *interval, const void *caller)
{
	struct ft_nest *nest = &ft_self.nest;

	if (!interval || !nest->depth ||
	    (nest->depth <= FT_CHECKED_DEPTH && nest->open[nest->depth - 1] != interval->index))
		return ft_fail(EINVAL,
			       "fixed_time_end: [%s] is not this thread's innermost open interval",
			       interval ? interval->name : "NULL");
	if (caller)
		nest->span.caller = (uintptr_t)caller;
	if (nest->depth == 1)
		return finish(&ft_self);
	ft_for_each_mode(mode, interval->plan, leave_nested)
		mode->leave_nested(&ft_self);
	nest->depth--;
	return 0;
}

int ft_nest_close(struct fixed_time_interval *interval, const void *caller)
{
	int error;

	if (ft_self.nest.depth || !ft_thread_unshelve(&ft_self))
		return close_interval(interval, caller);
	error = close_interval(interval, caller);
	if (ft_self.nest.depth)
		ft_thread_shelve(&ft_self);
	return error;
}

int fixed_time_end(struct fixed_time_interval *interval)
{
	return ft_stages_return(ft_nest_close(interval, __builtin_return_address(0)));
}

int ft_nest_cut(struct fixed_time_interval *interval, bool has_begun)
{
	struct ft_nest *nest = &ft_self.nest;
	uint32_t depth = nest->depth;

	ft_registry_let_go();
	nest->busy = 0;
	if (!depth && has_begun && ft_self.inherited)
		return fixed_time_end(interval);
	while (depth && depth <= FT_CHECKED_DEPTH && nest->open[depth - 1] != interval->index)
		depth--;
	if (depth && has_begun) {
		nest->depth = depth;
		return fixed_time_end(interval);
	}
	if (depth)
		nest->depth = depth - 1;
	if (!nest->depth && ft_self.link.page)
		release(&ft_self, interval->plan);
	return 0;
}

int ft_nest_restart(unsigned int ended, bool pads)
{
	struct ft_nest *nest = &ft_self.nest;
	struct ft_request request = { .runs_work = true };
	uint16_t open[FT_CHECKED_DEPTH] = { 0 };
	uint32_t depth;
	int error = 0;

	ft_thread_unshelve(&ft_self);
	depth = nest->depth - ended;
	request.length = ended ? 0 : nest->span.length;
	memcpy(open, nest->open + ended, sizeof(open) - ended * sizeof(*open));
	nest->depth = pads;
	if (pads)
		error = finish(&ft_self);
	else
		release(&ft_self, nest->span.plan);
	if (error || !depth)
		return error;
	ft_stages_run();
	error = ft_nest_open(ft_registry_interval(open[0]), &request);
	if (error)
		return error;
	ft_status->calls[ft_self.shard][open[0]]--;
	memcpy(nest->open, open, sizeof(open));
	nest->depth = depth;
	return 0;
}

static void note_move(struct ft_thread *thread, bool arrives)
{
	const struct ft_span *span = &thread->nest.span;

	if (!thread->nest.depth)
		return;
	ft_for_each_mode(mode, span->plan, move)
		mode->move(thread, arrives);
	publish(thread, !arrives	 ? FIXEDTIME_PHASE_OUTSIDE
			: span->work_end ? FIXEDTIME_PHASE_PAD
					 : FIXEDTIME_PHASE_WORK);
}

/* A signal handler may swap in the midst of this, so the nest is empty while it is half copied. */
void ft_nest_swap(struct ft_nest *other)
{
	struct ft_nest *nest = &ft_self.nest, next = *other;
	uint32_t depth = next.depth;

	note_move(&ft_self, false);
	*other = *nest;
	nest->depth = next.depth = 0;
	atomic_signal_fence(memory_order_seq_cst);
	*nest = next;
	atomic_signal_fence(memory_order_seq_cst);
	nest->depth = depth;
	note_move(&ft_self, true);
}

/* It runs as the process exits, too. */
static void __attribute__((destructor)) abandon(void)
{
	if (ft_self.nest.depth)
		ft_stages_return(finish(&ft_self));
}
