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

#include <sys/mman.h>

#include "core/private.h"
#include "core/policy/settings.h"

/*
 * A call that outlasts its reservation may have been stalled and then robbed of
 * the GIL, which says nothing about its work. So it takes a few of those.
 */
#define CONVINCED 4

/* gevent's timers count in milliseconds, and may be one late. */
#define WAKE_EARLY_NS 2000000
#define WAY_BACK_NS 100000

struct call {
	const struct fixed_time_interval *outermost;
	unsigned int depth;
	bool is_reserved;
	uint64_t reserved_until_ns;
};

struct parked {
	struct call call;
	uint64_t core[FT_PARKED_SIZE / sizeof(uint64_t)];
};

static __thread struct call current;

/* What an interval's work has been seen to do. */
struct habits {
	_Atomic uint8_t releases;
	_Atomic bool switches;
};

/* By section, and shared with forked relatives, or each new worker would have to learn anew. */
static struct habits *family;
static struct habits own[FT_MAX_INTERVALS];

static struct habits *habits_of(const struct fixed_time_interval *interval)
{
	return interval->section ? &family[interval->section - 1] : &own[interval->index];
}

static uint64_t budget_of(const struct fixed_time_interval *interval, uint64_t length)
{
	unsigned __int128 ns = (unsigned __int128)length * ft_setting(interval, FT_KEY_PER_UNIT) +
			       ft_setting(interval, FT_KEY_BUDGET);

	return ns < FT_MAX_TIME_NS ? (uint64_t)ns : FT_MAX_TIME_NS;
}

static bool absorbs(const struct fixed_time_interval *interval)
{
	return ft_setting(interval, FT_KEY_STALLS) == FIXED_TIME_STALLS_ABSORB;
}

static bool keeps_gil(const struct fixed_time_interval *interval)
{
	return ft_gil_is_known() && habits_of(interval)->releases < CONVINCED &&
	       !habits_of(interval)->switches && !absorbs(interval);
}

static void unreserve(void)
{
	if (current.is_reserved)
		ft_gil_unreserve();
	current.is_reserved = false;
}

static void park(struct parked *parked)
{
	unreserve();
	parked->call = current;
	ft_interval_park(parked->core);
	current.depth = 0;
}

static void resume(const struct parked *parked)
{
	current = parked->call;
	ft_interval_resume(parked->core);
}

static PyObject *park_for_switch(void)
{
	struct parked parked;

	habits_of(current.outermost)->switches = true;
	park(&parked);
	return PyBytes_FromStringAndSize((char *)&parked, sizeof(parked));
}

/* A greenlet's call stays parked until that greenlet next opens or closes an interval. */
static int resume_own(void)
{
	struct parked parked;
	PyObject *saved;

	if (current.depth || !ft_greenlets_exist())
		return 0;
	if (ft_greenlets_take(&saved))
		return FT_RAISED;
	if (!saved)
		return 0;
	memcpy(&parked, PyBytes_AsString(saved), sizeof(parked));
	Py_DECREF(saved);
	resume(&parked);
	return ft_greenlets_watch() ? FT_RAISED : 0;
}

int ft_call_init(void)
{
	void *shared = family
			       ?: mmap(NULL, FT_MAX_SECTIONS * sizeof(*family),
				       PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return !PyErr_NoMemory();
	family = shared;
	return ft_gil_init() || ft_greenlets_init(park_for_switch);
}

const struct fixed_time_interval *ft_call_outermost(void)
{
	return current.depth ? current.outermost : NULL;
}

int ft_call_begin(struct fixed_time_interval *interval, uint64_t length)
{
	int error;

	if (resume_own() || (!current.depth && ft_greenlets_exist() && ft_greenlets_watch()))
		return FT_RAISED;
	if (!current.depth) {
		current.outermost = interval;
		current.is_reserved = keeps_gil(interval);
		if (current.is_reserved)
			current.reserved_until_ns = ft_gil_reserve(budget_of(interval, length));
		ft_gil_mark();
	}
	error = ft_swept_begin(interval, length);
	if (!error) {
		current.depth++;
	} else if (!current.depth) {
		unreserve();
		ft_greenlets_unwatch();
	}
	return error;
}

/* A greenlet that is woken late has waited for its turn, like a thread for the GIL. */
static int sleep_among_greenlets(const struct fixed_time_interval *interval)
{
	uint64_t left_ns = ft_interval_left_ns(interval);
	struct parked parked;
	int error;

	if (left_ns <= WAKE_EARLY_NS)
		return 0;
	park(&parked);
	error = ft_greenlets_sleep(left_ns - WAKE_EARLY_NS);
	resume(&parked);
	ft_interval_excuse(WAY_BACK_NS);
	return error;
}

/* Whatever is raised here, such as a timeout in the sleep, the pad must still follow. */
static int settle_greenlets(const struct fixed_time_interval *interval)
{
	PyObject *type, *value, *traceback;
	int error;

	PyErr_Fetch(&type, &value, &traceback);
	error = resume_own();
	if (!error && current.depth == 1 && current.outermost == interval) {
		error = ft_greenlets_unwatch();
		if (!error && (habits_of(interval)->switches || absorbs(interval)) &&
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

static void note_release(const struct fixed_time_interval *interval)
{
	if (habits_of(interval)->releases < CONVINCED)
		habits_of(interval)->releases +=
			ft_gil_now_ns() < current.reserved_until_ns ? CONVINCED : 1;
	/* Sooner or later it will wait for the GIL, and a profile must not depend on seeing that. */
	if (habits_of(interval)->releases >= CONVINCED && ft_gil_is_shared())
		ft_interval_blocked();
}

static int pad(struct fixed_time_interval *interval)
{
	PyThreadState *thread;
	int error;

	if (ft_gil_was_released())
		note_release(interval);
	else if (current.is_reserved)
		return ft_swept_end(interval);
	unreserve();
	/* The wait to get it back comes after the deadline, and so cannot make the call late. */
	thread = PyEval_SaveThread();
	error = ft_swept_end(interval);
	PyEval_RestoreThread(thread);
	return error;
}

int ft_call_end(struct fixed_time_interval *interval)
{
	int raised = ft_greenlets_exist() ? settle_greenlets(interval) : 0;
	int error = current.depth == 1 && interval ? pad(interval) : ft_swept_end(interval);

	/* After any other error the interval is closed. */
	if (error != -EINVAL && current.depth && !--current.depth)
		unreserve();
	return error ?: raised;
}
