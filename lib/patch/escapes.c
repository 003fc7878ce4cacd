// SPDX-License-Identifier: MIT
/* Ends probed calls that are left by longjmp(), setcontext(), exit() or the end of a thread. */
#include "object.h"
#include "probe.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unwind.h>

#define JMP_BUF_RSP 6
#define MANGLE_ROTATION 17

struct watch {
	struct ft_probe probe;
	_Unwind_Ptr (*get_ip)(struct _Unwind_Context *context);
};

static __thread __attribute__((tls_model("initial-exec"))) struct {
	const struct watch *watch;
	_Unwind_Stop_Fn stop;
} forced;

/* glibc hides the saved stack pointer with the thread's pointer guard. */
static uintptr_t saved_stack_pointer(const struct __jmp_buf_tag *buffer)
{
	uintptr_t value = buffer->__jmpbuf[JMP_BUF_RSP];
	uintptr_t guard;

	__asm__("mov %%fs:0x30, %0" : "=r"(guard));
	return (value >> MANGLE_ROTATION | value << (64 - MANGLE_ROTATION)) ^ guard;
}

static void check_jmp_buf_layout(void)
{
	jmp_buf buffer;

	(void)_setjmp(buffer);
	if ((uintptr_t)buffer - saved_stack_pointer(buffer) > 4096)
		ft_refuse(
			"this C library has an unknown jmp_buf, so longjmp() would escape the pad; hooks need glibc");
}

static bool on_longjmp(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	ft_frames_jump((uintptr_t)call, saved_stack_pointer((const void *)call->arguments[0]));
	return false;
}

static bool on_setcontext(struct ft_frame *frame, struct ft_call *call)
{
	const ucontext_t *context = (const void *)call->arguments[0];

	(void)frame;
	ft_frames_jump((uintptr_t)call, context->uc_mcontext.gregs[REG_RSP]);
	return false;
}

static bool on_exit_call(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	(void)call;
	ft_frames_jump(0, UINTPTR_MAX);
	return false;
}

static _Unwind_Reason_Code stop_after_leaving(int version, _Unwind_Action actions,
					      _Unwind_Exception_Class class,
					      struct _Unwind_Exception *exception,
					      struct _Unwind_Context *context, void *argument)
{
	if (actions & _UA_END_OF_STACK)
		ft_frames_jump(0, UINTPTR_MAX);
	else if (forced.watch->get_ip(context) == (uintptr_t)ft_thunk_return)
		ft_frame_unwind();
	return forced.stop(version, actions, class, exception, context, argument);
}

/*
 * pthread_exit() and cancellation. The personality routine would come too late:
 * the thunk's frame has no size, so glibc's stop function takes it for the
 * caller's, and jumps straight to a clean-up handler that the caller has set.
 */
static bool on_forced_unwind(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	forced.watch = (const struct watch *)call->probe;
	forced.stop = (_Unwind_Stop_Fn)call->arguments[1];
	call->arguments[1] = (uintptr_t)stop_after_leaving;
	return false;
}

static const struct escape {
	const char *library, *symbol;
	bool (*enter)(struct ft_frame *frame, struct ft_call *call);
} escapes[] = {
	{ "libc.so.6", "siglongjmp", on_longjmp }, /* longjmp and _longjmp are its aliases */
	{ "libc.so.6", "__longjmp_chk", on_longjmp },
	{ "libc.so.6", "setcontext", on_setcontext },
	{ "libc.so.6", "exit", on_exit_call },
	{ "libgcc_s.so.1", "_Unwind_ForcedUnwind", on_forced_unwind },
};

void ft_watch_place(struct ft_probe *probe, const struct ft_object *object, const char *symbol)
{
	const char *refusal = "it is missing";
	struct ft_function function;

	if (ft_object_function(object, ft_symbol_address(object, symbol), 0, &function))
		refusal = ft_probe_place(probe, &function);
	if (refusal)
		ft_refuse(
			"cannot patch %s in %s, through which a program could escape its hooks: %s",
			symbol, object->path, refusal);
}

static void place_watch(const struct ft_object *object, const struct escape *escape)
{
	struct watch *watch = mmap(NULL, sizeof(*watch), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (watch == MAP_FAILED)
		ft_refuse("out of memory");
	watch->probe.enter = escape->enter;
	if (escape->enter == on_forced_unwind)
		watch->get_ip = (void *)ft_symbol_address(object, "_Unwind_GetIP");
	ft_watch_place(&watch->probe, object, escape->symbol);
}

void ft_escapes_watch(const struct ft_object *object)
{
	if (object->is_program)
		check_jmp_buf_layout();
	for (size_t i = 0; i < sizeof(escapes) / sizeof(*escapes); i++)
		if (ft_object_is_named(object, escapes[i].library))
			place_watch(object, &escapes[i]);
}
