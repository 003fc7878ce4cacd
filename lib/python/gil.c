// SPDX-License-Identifier: MIT
/*
 * Keeps the GIL with one thread for the length of an interval, and tells when that failed.
 *
 * Holding it in the pad is not enough: a thread that has waited for one switch
 * interval asks for the GIL, and gets it at once from the work but not from
 * the pad. So nobody may ask until the budget is over.
 *
 * No call of CPython tells whether the GIL was released while nobody waited for
 * it. So this file finds the GIL's own state, and checks it before trusting it.
 */
#include "gil.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <time.h>

/* Long enough for a waiting thread to wake up. */
#define TURN_NS 50000

/* The head of struct _gil_runtime_state in Include/internal/pycore_gil.h, from 3.9 to 3.14. */
struct gil {
	_Atomic unsigned long interval_us;
	const void *_Atomic last_holder;
	int locked;
	_Atomic unsigned long switch_number;
};

/* Every version exports these, though not as part of the stable ABI. */
extern char _PyRuntime[]; /* NOLINT(*-reserved-identifier,cert-dcl*) */
PyThreadState *PyInterpreterState_ThreadHead(PyInterpreterState *interpreter);
PyThreadState *PyThreadState_Next(PyThreadState *thread);

/* The GIL guards all of these. */
static struct gil *gil;
static unsigned int reservations;
static unsigned long programs_us, raised_us;
static uint64_t last_turn_ns;

int ft_gil_init(void)
{
	PyObject *getter = PySys_GetObject("getswitchinterval");
	PyObject *seconds = getter ? PyObject_CallObject(getter, NULL) : NULL;
	double wanted_us = seconds ? 1e6 * PyFloat_AsDouble(seconds) : 0;
	const Elf64_Sym *symbol = NULL;
	Dl_info place;

	Py_XDECREF(seconds);
	if (PyErr_Occurred())
		return -1;
	if (gil || !dladdr1(_PyRuntime, &place, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
		return 0;
	for (size_t at = 0; at + sizeof(*gil) <= symbol->st_size && !gil; at += sizeof(long)) {
		struct gil *each = (struct gil *)(_PyRuntime + at);

		if (each->interval_us == (unsigned long)(wanted_us + 0.5) &&
		    each->last_holder == PyThreadState_Get() && each->locked == 1)
			gil = each;
	}
	return 0;
}

bool ft_gil_is_known(void)
{
	return gil;
}

bool ft_gil_is_shared(void)
{
	PyThreadState *own = PyThreadState_Get();

	return PyInterpreterState_ThreadHead(PyInterpreterState_Get()) != own ||
	       PyThreadState_Next(own);
}

uint64_t ft_gil_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Calls made back to back would starve the other threads, which never get to ask. */
static void give_turn(void)
{
	PyThreadState *own;

	if (ft_gil_now_ns() - last_turn_ns <=
	    1000 * (reservations ? programs_us : gil->interval_us))
		return;
	own = PyEval_SaveThread();
	nanosleep(&(struct timespec){ .tv_nsec = TURN_NS }, NULL);
	PyEval_RestoreThread(own);
	last_turn_ns = ft_gil_now_ns();
}

uint64_t ft_gil_reserve(uint64_t budget_ns)
{
	unsigned long wanted_us = 2 * budget_ns / 1000;
	bool is_shared = ft_gil_is_shared();

	if (is_shared)
		give_turn();
	if (!reservations++ || gil->interval_us != raised_us)
		programs_us = gil->interval_us;
	if (wanted_us > gil->interval_us)
		gil->interval_us = wanted_us;
	raised_us = gil->interval_us;
	/*
	 * Threads that wait already do so with the old switch interval. They start
	 * again without asking if the GIL seems to have changed hands meanwhile.
	 * One that has asked just now is served here, so that the work need not.
	 */
	if (is_shared) {
		gil->switch_number++;
		PyEval_RestoreThread(PyEval_SaveThread());
	}
	return ft_gil_now_ns() + 1000 * raised_us;
}

void ft_gil_unreserve(void)
{
	/* If the program has set its own meanwhile, that stands. */
	if (!--reservations && gil->interval_us == raised_us)
		gil->interval_us = programs_us;
}

/*
 * CPython only ever compares the last holder with a thread, and overwrites it
 * whenever one takes the GIL. So any address that is no thread's is a mark.
 */
void ft_gil_mark(void)
{
	if (gil)
		gil->last_holder = &gil;
}

bool ft_gil_was_released(void)
{
	return gil && gil->last_holder != &gil;
}
