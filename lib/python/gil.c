// SPDX-License-Identifier: MIT
/*
 * Keeps the GIL with one thread for the length of an interval, and tells when that failed.
 *
 * Holding it in the pad is not enough: a thread that has waited for one switch
 * interval asks for the GIL, and gets it at once from the work but not from
 * the pad. So nobody may ask until the budget is over.
 *
 * The switch interval is public, but no call of CPython makes the threads that wait already
 * take a new one, or tells whether the GIL was released while nobody waited for it. So this
 * file finds the GIL's private state, checks it, and writes to it.
 */
#include "gil.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <time.h>

/* Long enough for a waiting thread to wake up. */
#define TURN_NS 50000

#define KEY "fixedtime.gil"

/* The head of struct _gil_runtime_state in Include/internal/pycore_gil.h, from 3.9 to 3.14. */
struct state {
	_Atomic unsigned long interval_us;
	const void *_Atomic last_holder;
	int locked;
	_Atomic unsigned long switch_number;
};

/* Each GIL guards its own. */
struct gil {
	struct state *state;
	unsigned int reservations;
	unsigned long programs_us, raised_us;
	uint64_t last_turn_ns;
};

/* Every version exports these, though not as part of the stable ABI. */
extern char _PyRuntime[]; /* NOLINT(*-reserved-identifier,cert-dcl*) */
PyInterpreterState *PyInterpreterState_Main(void);
PyThreadState *PyInterpreterState_ThreadHead(PyInterpreterState *interpreter);
PyThreadState *PyThreadState_Next(PyThreadState *thread);

/* Every interpreter has this one, unless it is isolated. */
static struct gil main_gil;

static __thread struct gil *reserved, *marked;

/* The GIL that the caller holds, if it lies in these bytes. */
static struct state *search(char *start, size_t size, unsigned long interval_us)
{
	for (size_t at = 0; at + sizeof(struct state) <= size; at += sizeof(long)) {
		struct state *each = (struct state *)(start + at);

		if (each->interval_us == interval_us && each->last_holder == PyThreadState_Get() &&
		    each->locked == 1)
			return each;
	}
	return NULL;
}

static void free_gil(PyObject *capsule)
{
	free(PyCapsule_GetPointer(capsule, KEY));
}

static int keep_isolated(struct state *state)
{
	struct gil *gil = calloc(1, sizeof(*gil));

	if (gil)
		gil->state = state;
	return ft_interpreter_keep(KEY, gil ? PyCapsule_New(gil, KEY, free_gil) : PyErr_NoMemory());
}

int ft_gil_init(void)
{
	PyObject *getter = PySys_GetObject("getswitchinterval");
	PyObject *seconds = getter ? PyObject_CallObject(getter, NULL) : NULL;
	unsigned long interval_us = seconds ? (long)(1e6 * PyFloat_AsDouble(seconds) + 0.5) : 0;
	const Elf64_Sym *symbol = NULL;
	struct state *state;
	Dl_info place;
	size_t size;

	Py_XDECREF(seconds);
	if (PyErr_Occurred())
		return -1;
	size = dladdr1(_PyRuntime, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol
		       ? symbol->st_size
		       : 0;
	/* A thread that has changed interpreters may hold the GIL under its other name. */
	PyEval_RestoreThread(PyEval_SaveThread());
	state = search(_PyRuntime, size, interval_us);
	if (state) {
		main_gil.state = state;
		return ft_interpreter_keep(KEY, PyCapsule_New(&main_gil, KEY, NULL));
	}
	/* The main interpreter is the runtime's last member, which gives the size of any other. */
	if (size && ft_python_isolates() && !ft_interpreter_is_main())
		state = search((char *)PyInterpreterState_Get(),
			       _PyRuntime + size - (char *)PyInterpreterState_Main(), interval_us);
	if (state)
		return keep_isolated(state);
	PyErr_SetString(
		PyExc_ImportError,
		"this CPython's GIL is not where fixedtime expects it; use a standard build");
	return -1;
}

static struct gil *own_gil(void)
{
	return ft_interpreter_is_main() ? &main_gil
					: PyCapsule_GetPointer(ft_interpreter_get(KEY), KEY);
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
static void give_turn(struct gil *gil)
{
	PyThreadState *own;

	if (ft_gil_now_ns() - gil->last_turn_ns <=
	    1000 * (gil->reservations ? gil->programs_us : gil->state->interval_us))
		return;
	own = PyEval_SaveThread();
	nanosleep(&(struct timespec){ .tv_nsec = TURN_NS }, NULL);
	PyEval_RestoreThread(own);
	gil->last_turn_ns = ft_gil_now_ns();
}

uint64_t ft_gil_reserve(uint64_t budget_ns)
{
	unsigned long wanted_us = 2 * budget_ns / 1000;
	bool is_shared = ft_gil_is_shared();
	struct gil *gil = own_gil();

	if (is_shared)
		give_turn(gil);
	reserved = gil;
	if (!gil->reservations++ || gil->state->interval_us != gil->raised_us)
		gil->programs_us = gil->state->interval_us;
	if (wanted_us > gil->state->interval_us)
		gil->state->interval_us = wanted_us;
	gil->raised_us = gil->state->interval_us;
	/*
	 * Threads that wait already do so with the old switch interval. They start
	 * again without asking if the GIL seems to have changed hands meanwhile.
	 * One that has asked just now is served here, so that the work need not.
	 */
	if (is_shared) {
		gil->state->switch_number++;
		PyEval_RestoreThread(PyEval_SaveThread());
	}
	return ft_gil_now_ns() + 1000 * gil->raised_us;
}

static void restore_interval(struct gil *gil)
{
	/* If the program has set its own meanwhile, that stands. */
	if (gil->state->interval_us == gil->raised_us)
		gil->state->interval_us = gil->programs_us;
}

void ft_gil_unreserve(void)
{
	if (!--reserved->reservations)
		restore_interval(reserved);
}

/* Only the main interpreter lives on, and CPython makes its GIL anew, with no mark. */
void ft_gil_fork(void)
{
	if (main_gil.reservations)
		restore_interval(&main_gil);
	main_gil.reservations = 0;
	marked = NULL;
}

/*
 * CPython only ever compares the last holder with a thread, and overwrites it
 * whenever one takes the GIL. So any address that is no thread's is a mark.
 */
void ft_gil_mark(void)
{
	marked = own_gil();
	marked->state->last_holder = marked;
}

bool ft_gil_was_released(void)
{
	struct gil *gil = marked;

	marked = NULL;
	return gil && gil->state->last_holder != gil;
}
