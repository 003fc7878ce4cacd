// SPDX-License-Identifier: MIT
/* The deferred pad, and the timer by which scripts/fixedtime/inprocess/deferred.py waits for it. */
#include "ticket.h"

#include <sys/timerfd.h>

#include "core/base/os.h"
#include "core/policy/settings.h"

/* From a timer's expiry to the coroutine that waited for it, on a CPU that was idle. */
#define SPIN_NS 300000

#define TYPE "fixedtime.Ticket"

struct ticket {
	PyObject base;
	struct fixed_time_ticket core;
	bool is_open;
	bool is_watched; /* its work goes on, and a miss would raise the level */
};

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / FT_NS_PER_S), (long)(ns % FT_NS_PER_S) };
}

PyObject *ft_ticket_allow(const struct fixed_time_interval *interval, bool is_hook)
{
	const uint64_t *value = interval->plan->value;
	int error;

	if (is_hook && value[FT_KEY_UNTIL] == FT_UNTIL_REPLY)
		return PyErr_Format(
			PyExc_TypeError,
			"until = reply cannot tell one coroutine's reply from another's; remove it");
	error = ft_ticket_check(interval->name, value);
	if (error)
		return ft_raise_error(error);
	Py_RETURN_NONE;
}

PyObject *ft_ticket_new(struct fixed_time_interval *interval, uint64_t length, bool is_hook)
{
	struct ticket *ticket = (void *)PyType_GenericAlloc((void *)ft_interpreter_get(TYPE), 0);
	int error = ticket ? fixed_time_ticket_take(interval, length, &ticket->core) : 0;

	if (error && is_hook)
		ft_die("%s", fixed_time_error());
	if (error) {
		Py_DECREF(ticket);
		return ft_raise_error(error);
	}
	if (ticket) {
		ticket->is_open = true;
		ticket->is_watched = interval->plan->rises && !interval->plan->profiles;
	}
	return (PyObject *)ticket;
}

static PyObject *ticket_watch(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	struct ticket *ticket = (struct ticket *)self;
	uint64_t wake_ns;
	int error;

	if (!ticket->is_watched)
		Py_RETURN_NONE;
	error = ft_ticket_watch(&ticket->core, &wake_ns);
	return error ? ft_raise_error(error) : PyLong_FromUnsignedLongLong(wake_ns);
}

static PyObject *ticket_due(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	uint64_t due_ns = 0;
	int error = fixed_time_ticket_due(&((struct ticket *)self)->core, &due_ns);

	((struct ticket *)self)->is_watched = false;
	return error ? ft_raise_error(error) : PyLong_FromUnsignedLongLong(due_ns);
}

/* The spin keeps the GIL. It begins at a fixed time, and so shows nothing of the work. */
static int poll_once(struct ticket *ticket, uint64_t spin_ns, uint64_t *wake_ns)
{
	int error = fixed_time_ticket_wait(&ticket->core, spin_ns, wake_ns);

	ticket->is_open = error == -EAGAIN;
	ticket->is_watched = false;
	return error;
}

static PyObject *ticket_poll(PyObject *self, PyObject *arguments)
{
	long long spin_ns = SPIN_NS;
	uint64_t wake_ns;
	int error;

	if (!PyArg_ParseTuple(arguments, "|L", &spin_ns))
		return NULL;
	if (spin_ns < 0)
		return PyErr_Format(PyExc_ValueError, "spin_ns is negative; write 0 or more");
	error = poll_once((struct ticket *)self, (uint64_t)spin_ns, &wake_ns);
	if (error == -EAGAIN)
		return PyLong_FromUnsignedLongLong(wake_ns);
	if (error)
		return ft_raise_error(error);
	Py_RETURN_NONE;
}

/* Python's signal handlers run afterwards, so that what they raise is held too. */
static PyObject *ticket_wait(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	struct ticket *ticket = (struct ticket *)self;
	uint64_t wake_ns;
	int error = 0;

	while (ticket->is_open && (error = poll_once(ticket, SPIN_NS, &wake_ns)) == -EAGAIN) {
		struct timespec wake = timespec_of(wake_ns);
		PyThreadState *thread = PyEval_SaveThread();

		ft_syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &wake);
		PyEval_RestoreThread(thread);
	}
	if (error && error != -EAGAIN)
		return ft_raise_error(error);
	Py_RETURN_NONE;
}

static PyObject *alarm_open(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

/* Either way, an expiry that has not been read is forgotten. Zero disarms it. */
static PyObject *alarm_set(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct itimerspec setting = { 0 };
	unsigned long long wake_ns;
	int fd;

	if (!PyArg_ParseTuple(arguments, "iK", &fd, &wake_ns))
		return NULL;
	setting.it_value = timespec_of(wake_ns);
	errno = (int)-ft_syscall(SYS_timerfd_settime, fd, TFD_TIMER_ABSTIME, &setting);
	if (errno)
		return PyErr_SetFromErrno(PyExc_OSError);
	Py_RETURN_NONE;
}

static PyObject *refuse_new(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(arguments),
			    PyObject *Py_UNUSED(keywords))
{
	return PyErr_Format(PyExc_TypeError, "a ticket belongs to an interval; call its ticket()");
}

static PyMethodDef methods[] = {
	{ "due", ticket_due, METH_NOARGS, NULL },
	{ "poll", ticket_poll, METH_VARARGS, NULL },
	{ "wait", ticket_wait, METH_NOARGS, NULL },
	{ "watch", ticket_watch, METH_NOARGS, NULL },
	{ 0 },
};

static PyType_Spec spec = {
	.name = "fixedtime._native.Ticket",
	.basicsize = sizeof(struct ticket),
	.flags = Py_TPFLAGS_DEFAULT,
	.slots = (PyType_Slot[]){ { Py_tp_methods, methods }, { Py_tp_new, refuse_new }, { 0 } },
};

static PyMethodDef functions[] = {
	{ "alarm_open", alarm_open, METH_NOARGS, NULL },
	{ "alarm_set", alarm_set, METH_VARARGS, NULL },
	{ 0 },
};

int ft_ticket_init(PyObject *module)
{
	return ft_interpreter_keep(TYPE, PyType_FromSpec(&spec)) ||
	       PyObject_SetAttrString(module, "Ticket", ft_interpreter_get(TYPE)) ||
	       PyModule_AddIntMacro(module, SPIN_NS) || PyModule_AddFunctions(module, functions);
}
