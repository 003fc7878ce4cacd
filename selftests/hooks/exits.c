// SPDX-License-Identifier: MIT
/* Scenarios that leave a hooked function without returning from it. */
#include "scenario.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define STACK_SIZE (256 << 10)

void __longjmp_chk(sigjmp_buf buffer, int value) __attribute__((noreturn));

static sigjmp_buf landing;
static void (*jump_function)(sigjmp_buf buffer, int value);

static void jump(void)
{
	jump_function(landing, 1);
}

static void leave_by(void (*function)(sigjmp_buf buffer, int value))
{
	jump_function = function;
	if (!sigsetjmp(landing, 1)) {
		subject_run(jump);
		abort();
	}
}

SCENARIO(by_longjmp)
{
	leave_by(longjmp);
}

SCENARIO(by__longjmp)
{
	leave_by(_longjmp);
}

SCENARIO(by_siglongjmp)
{
	leave_by(siglongjmp);
}

SCENARIO(by_longjmp_chk)
{
	leave_by(__longjmp_chk);
}

static void jump_and_stay(void)
{
	if (!sigsetjmp(landing, 0))
		siglongjmp(landing, 1);
}

SCENARIO(longjmp_within)
{
	subject_run(jump_and_stay);
}

static void jump_from_handler(int number)
{
	siglongjmp(landing, number);
}

static void raise_signal(void)
{
	raise(SIGUSR1);
}

/* The signal stack is part of this frame, so it lies above the hooked call. */
SCENARIO(from_signal_stack)
{
	struct sigaction action = { .sa_handler = jump_from_handler, .sa_flags = SA_ONSTACK };
	char memory[STACK_SIZE];

	sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = sizeof(memory) }, NULL);
	sigaction(SIGUSR1, &action, NULL);
	if (!sigsetjmp(landing, 1))
		subject_run(raise_signal);
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
}

static void set_alarm(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 2000 }, NULL);
}

SCENARIO(alarm_in_the_pad)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = jump_from_handler }, NULL);
	if (!sigsetjmp(landing, 1)) {
		subject_run(set_alarm);
		pause();
	}
}

static ucontext_t main_context;

static void resume_main(void)
{
	setcontext(&main_context);
}

SCENARIO(by_setcontext)
{
	static volatile int visits;

	getcontext(&main_context);
	if (++visits % 2)
		subject_run(resume_main);
}

static void observe_cleanup(void *unused)
{
	(void)unused;
	observe();
}

/* In C the handler is reached by a jump, which passes the hook's own frame by. */
static void *run_with_cleanup(void *body)
{
	pthread_cleanup_push(observe_cleanup, NULL);
	subject_run(body);
	pthread_cleanup_pop(0);
	abort();
}

static void in_thread(void *(*start)(void *), void (*body)(void))
{
	pthread_t thread;

	assert(!pthread_create(&thread, NULL, start, body));
	assert(!pthread_join(thread, NULL));
}

static void exit_thread(void)
{
	pthread_exit(NULL);
}

static void cancel_thread(void)
{
	pthread_cancel(pthread_self());
	pthread_testcancel();
}

SCENARIO(by_pthread_exit)
{
	in_thread(run_with_cleanup, exit_thread);
}

SCENARIO(by_cancellation)
{
	in_thread(run_with_cleanup, cancel_thread);
}

SCENARIO(hooked_start_routine)
{
	in_thread((void *)subject_run, exit_thread);
}

static void exit_at_once(void)
{
	_exit(0);
}

static void exit_process(void)
{
	atexit(exit_at_once);
	exit(1);
}

SCENARIO(by_exit)
{
	int status;

	if (!fork())
		subject_run(exit_process);
	assert(wait(&status) > 0 && !status);
}

static void *builtin_landing[5];

static void jump_unseen(void)
{
	__builtin_longjmp(builtin_landing, 1);
}

SCENARIO(by_builtin_longjmp)
{
	if (!__builtin_setjmp(builtin_landing))
		subject_run(jump_unseen);
}
