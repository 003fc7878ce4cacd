// SPDX-License-Identifier: MIT
/*
 * Opens and closes an interval for Python code, so that the pad looks to other
 * threads as the work does.
 *
 * While the work keeps the GIL, so does the pad, and other threads learn nothing.
 * If the work of even one class releases it, that same pad would set the classes
 * a whole budget apart. Such an interval leaves the GIL alone for good, and other
 * threads see just what they saw of the work before it was protected.
 *
 * Greenlets are alike. One that is left takes its open call along, so that the
 * next gets a deadline of its own, and from then on the pad lets them run too.
 */
#include "call.h"
#include "greenlets.h"

#include <sys/param.h>

#include "core/kernel/tree.h"
#include "core/nest.h"

/*
 * A call that outlasts its reservation may have been stalled and then robbed of
 * the GIL, which says nothing about its work. So it takes a few of those.
 */
#define CONVINCED 4

/* gevent's timers count in milliseconds, and may be one late. */
#define WAKE_EARLY_NS 2000000

/* Until then no other thread asks for the GIL; 0 if this thread has not reserved it. */
static __thread uint64_t reserved_until_ns;

static bool absorbs(const struct fixed_time_interval *interval)
{
	return interval->plan->value[FT_KEY_STALLS] == FIXED_TIME_STALLS_ABSORB;
}

static bool keeps_gil(const struct fixed_time_interval *interval)
{
	return interval->shared->releases < CONVINCED && !interval->shared->switches &&
	       !absorbs(interval);
}

static void reserve(const struct fixed_time_interval *interval, uint64_t length)
{
	const struct ft_plan *plan = interval->plan;
	union ft_rungs rungs = { plan->rise->rungs };
	struct ft_deadline deadline = { .budget_ns = ft_plan_budget(plan, length),
					.rung = rungs.of_size[ft_size_class(length)] };

	reserved_until_ns = ft_gil_reserve(MIN(ft_deadline_allowed_ns(&deadline), FT_MAX_TIME_NS));
}

static void unreserve(void)
{
	if (reserved_until_ns)
		ft_gil_unreserve();
	reserved_until_ns = 0;
}

static void park(struct ft_nest *parked)
{
	unreserve();
	ft_nest_note_block(&ft_self.nest);
	*parked = (struct ft_nest){ 0 };
	ft_nest_swap(parked);
}

static PyObject *park_for_switch(void)
{
	struct ft_nest parked;

	if (ft_self.nest.depth)
		ft_outermost(&ft_self.nest)->shared->switches = true;
	park(&parked);
	return PyBytes_FromStringAndSize((char *)&parked, sizeof(parked));
}

/* A greenlet's call stays parked until that greenlet next opens or closes an interval. */
static int resume_own(void)
{
	struct ft_nest parked;
	PyObject *saved;

	if (ft_self.nest.depth || !ft_greenlets_exist())
		return 0;
	if (ft_greenlets_take(&saved))
		return FT_RAISED;
	if (!saved)
		return 0;
	memcpy(&parked, PyBytes_AsString(saved), sizeof(parked));
	Py_DECREF(saved);
	ft_nest_swap(&parked);
	return ft_greenlets_watch() ? FT_RAISED : 0;
}

/* The library sets aside, in a child, only the call that it finds open on the thread. */
static PyObject *before_fork(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(arguments))
{
	return resume_own() ? NULL : Py_BuildValue("");
}

static PyObject *after_fork(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(arguments))
{
	return ft_greenlets_exist() && ft_greenlets_unwatch() ? NULL : Py_BuildValue("");
}

int ft_call_init(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "before_fork", before_fork, METH_NOARGS, NULL },
		{ "after_fork", after_fork, METH_NOARGS, NULL },
		{ 0 },
	};

	return ft_gil_init() || ft_greenlets_init(park_for_switch) ||
	       PyModule_AddFunctions(module, functions);
}

/* The child may never end the call that forked it, and lacks the threads of the others. */
void ft_call_fork(void)
{
	reserved_until_ns = 0;
	ft_gil_fork();
}

const struct fixed_time_interval *ft_call_outermost(void)
{
	return ft_outermost(&ft_self.nest);
}

int ft_call_begin(struct fixed_time_interval *interval, uint64_t length)
{
	struct ft_request request = { .length = length, .is_interpreted = true };
	int error;

	if (resume_own())
		return FT_RAISED;
	if (ft_self.nest.depth)
		return ft_nest_open(interval, &request);
	if (ft_greenlets_exist() && ft_greenlets_watch())
		return FT_RAISED;
	if (keeps_gil(interval))
		reserve(interval, length);
	ft_gil_mark();
	error = ft_nest_open(interval, &request);
	if (error) {
		unreserve();
		ft_greenlets_unwatch();
	}
	return error;
}

static bool is_last_to_end(const struct fixed_time_interval *interval)
{
	return ft_self.nest.depth == 1 && ft_call_outermost() == interval;
}

/* A greenlet that is woken late has waited for its turn, like a thread for the GIL. */
static int sleep_among_greenlets(const struct fixed_time_interval *interval)
{
	uint64_t left_ns = ft_nest_poll(interval, false);
	struct ft_nest parked;
	int error;

	if (left_ns <= WAKE_EARLY_NS)
		return 0;
	park(&parked);
	error = ft_greenlets_sleep(left_ns - WAKE_EARLY_NS);
	ft_nest_swap(&parked);
	return error;
}

/* Whatever is raised here, such as a timeout in the sleep, the pad must still follow. */
static int settle_greenlets(const struct fixed_time_interval *interval)
{
	PyObject *type, *value, *traceback;
	int error;

	PyErr_Fetch(&type, &value, &traceback);
	error = resume_own();
	if (!error && is_last_to_end(interval)) {
		error = ft_greenlets_unwatch();
		if (!error && (interval->shared->switches || absorbs(interval)) &&
		    ft_greenlets_can_sleep())
			error = sleep_among_greenlets(interval);
	}
	if (!error) {
		PyErr_Restore(type, value, traceback);
		return 0;
	}
	Py_XDECREF(type);
	Py_XDECREF(value);
	Py_XDECREF(traceback);
	return FT_RAISED;
}

static void note_release(struct ft_shared *shared)
{
	if (shared->releases < CONVINCED)
		shared->releases +=
			!reserved_until_ns || ft_gil_now_ns() < reserved_until_ns ? CONVINCED : 1;
	/* Sooner or later it will wait for the GIL, and a profile must not depend on seeing that. */
	if (shared->releases >= CONVINCED && ft_gil_is_shared())
		ft_nest_note_block(&ft_self.nest);
}

static int pad(struct fixed_time_interval *interval)
{
	PyThreadState *thread = NULL;
	bool was_released = ft_gil_was_released();
	int error;

	if (was_released)
		note_release(interval->shared);
	/* The wait to get it back comes after the deadline, and so cannot make the call late. */
	if (was_released || !reserved_until_ns) {
		unreserve();
		thread = PyEval_SaveThread();
	}
	error = fixed_time_end(interval);
	if (thread)
		PyEval_RestoreThread(thread);
	unreserve();
	return error;
}

int ft_call_end(struct fixed_time_interval *interval)
{
	int raised = ft_greenlets_exist() ? settle_greenlets(interval) : 0;

	return (is_last_to_end(interval) ? pad(interval) : fixed_time_end(interval)) ?: raised;
}
