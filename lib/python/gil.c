// SPDX-License-Identifier: MIT
/*
 * Keeps the GIL with one thread for the length of an interval.
 *
 * A pad that released the GIL would show other threads when the work ended.
 * Holding it in the pad is not enough: a thread that has waited for one switch
 * interval asks for the GIL, and gets it at once from the work but not from
 * the pad. So nobody may ask until the budget is over.
 */
#include "gil.h"

#include <stdbool.h>
#include <sys/single_threaded.h>
#include <time.h>

/* CPython rounds the switch interval down to microseconds. */
#define ROUNDING_S 0.5e-6

/* Long enough for a waiting thread to wake up. */
#define TURN_NS 50000

/* The GIL guards all of these. */
static PyObject *get_interval, *set_interval;
static unsigned int reservations;
static double programs_s, raised_s, last_turn_s;

int ft_gil_init(void)
{
	get_interval = PySys_GetObject("getswitchinterval");
	set_interval = PySys_GetObject("setswitchinterval");
	if (!get_interval || !set_interval) {
		PyErr_SetString(PyExc_ImportError, "fixedtime needs sys.setswitchinterval");
		return -1;
	}
	Py_INCREF(get_interval);
	Py_INCREF(set_interval);
	return 0;
}

/* Negative on failure. */
static double switch_interval(void)
{
	PyObject *value = PyObject_CallObject(get_interval, NULL);
	double seconds = value ? PyFloat_AsDouble(value) : -1;

	Py_XDECREF(value);
	return seconds;
}

static int set_switch_interval(double seconds)
{
	PyObject *result = PyObject_CallFunction(set_interval, "d", seconds + ROUNDING_S);

	Py_XDECREF(result);
	return result ? 0 : -1;
}

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/*
 * Threads that wait already do so with the old switch interval, part of which
 * has passed. They start again without asking if the GIL has changed hands
 * meanwhile, so pass it through a second thread state.
 *
 * Calls made back to back would starve them that way, so once in each of the
 * program's switch intervals they get the time to take it.
 */
static int restart_waiters(void)
{
	PyThreadState *own, *second = PyThreadState_New(PyInterpreterState_Get());
	bool their_turn = now_s() - last_turn_s > programs_s;

	if (!second) {
		PyErr_NoMemory();
		return -1;
	}
	own = PyEval_SaveThread();
	if (their_turn)
		nanosleep(&(struct timespec){ .tv_nsec = TURN_NS }, NULL);
	PyEval_RestoreThread(second);
	PyThreadState_Swap(own);
	PyThreadState_Clear(second);
	PyThreadState_Delete(second);
	if (their_turn)
		last_turn_s = now_s();
	return 0;
}

int ft_gil_reserve(uint64_t budget_ns)
{
	double wanted_s = 2e-9 * (double)budget_ns, current_s = switch_interval();

	if (current_s < 0)
		return -1;
	if (!reservations || current_s != raised_s)
		programs_s = current_s;
	if (wanted_s > current_s && set_switch_interval(wanted_s))
		return -1;
	raised_s = switch_interval();
	reservations++;
	if (raised_s < 0 || (!__libc_single_threaded && restart_waiters())) {
		ft_gil_unreserve();
		return -1;
	}
	return 0;
}

void ft_gil_unreserve(void)
{
	PyObject *type, *value, *traceback;

	if (--reservations || raised_s == programs_s)
		return;
	PyErr_Fetch(&type, &value, &traceback);
	/* If the program has set its own meanwhile, that stands. */
	if (switch_interval() == raised_s)
		set_switch_interval(programs_s);
	PyErr_Restore(type, value, traceback);
}
