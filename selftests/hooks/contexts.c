// SPDX-License-Identifier: MIT
/* Scenarios in which coroutines or signal handlers share a thread. Each times every call. */
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#define STACK_SIZE (128 << 10)
#define COROUTINES 3
#define BUDGET_NS 20000000 /* the tests' policies have these two */
#define STORM_BUDGET_NS 1000
#define STORM_SIGNALS 1500

static void (*run)(void (*body)(void)) = subject_run;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void run_padded(void (*body)(void))
{
	long long start = now();

	run(body);
	assert(now() - start >= BUDGET_NS);
}

static void return_at_once(void)
{
}

static ucontext_t scheduler, coroutines[COROUTINES];
static char stacks[COROUTINES][STACK_SIZE];
static int current;

static void yield(void)
{
	assert(!swapcontext(&coroutines[current], &scheduler));
}

static void waits(void)
{
	run_padded(yield);
}

static void runs_through(void)
{
	run_padded(return_at_once);
}

static void resume(int index)
{
	current = index;
	assert(!swapcontext(&scheduler, &coroutines[index]));
}

static void launch(int index, void (*body)(void))
{
	getcontext(&coroutines[index]);
	coroutines[index].uc_stack = (stack_t){ .ss_sp = stacks[index], .ss_size = STACK_SIZE };
	coroutines[index].uc_link = &scheduler;
	makecontext(&coroutines[index], body, 0);
	resume(index);
}

SCENARIO(coroutine_on_a_lower_stack)
{
	launch(1, waits);
	launch(0, runs_through);
	resume(1);
}

SCENARIO(coroutine_on_a_higher_stack)
{
	launch(0, waits);
	launch(1, runs_through);
	resume(0);
}

SCENARIO(coroutines_that_end_in_any_order)
{
	for (int i = 0; i < COROUTINES; i++)
		launch(i, waits);
	resume(1);
	resume(0);
	resume(2);
}

static void launch_one(void)
{
	launch(0, runs_through);
}

SCENARIO(coroutine_inside_a_call)
{
	run_padded(launch_one);
}

/* As coroutine libraries do it, with nothing in libc to watch. */
static void run_on_stack(int index, void (*body)(void))
{
	__asm__ volatile("mov %%rsp, %%r12; mov %0, %%rsp; call *%1; mov %%r12, %%rsp"
			 :
			 : "b"((uintptr_t)(stacks[index] + STACK_SIZE) & -16), "r"(body)
			 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12",
			   "memory");
}

static void switch_lower(void)
{
	run_on_stack(0, runs_through);
}

static void waits_unseen(void)
{
	run_padded(switch_lower);
}

SCENARIO(coroutine_switched_by_assembly)
{
	run_on_stack(1, waits_unseen);
}

static void *resume_first(void *unused)
{
	resume(0);
	return unused;
}

SCENARIO(coroutine_that_migrates)
{
	pthread_t thread;

	launch(0, waits);
	assert(!pthread_create(&thread, NULL, resume_first, NULL) && !pthread_join(thread, NULL));
}

static volatile sig_atomic_t handled;
static sigjmp_buf landing;

static void call_in_handler(int number)
{
	(void)number;
	run_padded(return_at_once);
	handled++;
}

/* The program must get back the handler that it set. */
static void handle(void (*handler)(int), int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	handled = 0;
	assert(!sigaction(SIGALRM, &action, NULL) && !sigaction(SIGALRM, NULL, &action));
	assert(action.sa_handler == handler);
}

static void set_timer(long first_us, long period_us)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, period_us }, { 0, first_us } }, NULL);
}

static void raise_alarm(void)
{
	raise(SIGALRM);
}

static void alarm_soon(void)
{
	set_timer(2000, 0);
}

SCENARIO(handler_in_the_work)
{
	handle(call_in_handler, 0);
	run_padded(raise_alarm);
}

SCENARIO(handler_in_the_pad)
{
	handle(call_in_handler, 0);
	run_padded(alarm_soon);
	assert(handled);
}

SCENARIO(handler_on_its_own_stack)
{
	sigaltstack(&(stack_t){ .ss_sp = stacks[0], .ss_size = STACK_SIZE }, NULL);
	handle(call_in_handler, SA_ONSTACK);
	run_padded(raise_alarm);
}

static void jump_to_landing(void)
{
	siglongjmp(landing, 1);
}

static void jump_out_of_call(int number)
{
	(void)number;
	run(jump_to_landing);
}

/* The last call is a recursion again, and is not counted. */
static void survive_alarm(void)
{
	long long start = now();

	if (!sigsetjmp(landing, 1))
		raise_alarm();
	assert(now() - start >= BUDGET_NS);
	run(return_at_once);
}

SCENARIO(handler_that_jumps_back_into_the_work)
{
	handle(jump_out_of_call, 0);
	run_padded(survive_alarm);
}

SCENARIO(handler_before_dlopen)
{
	if (!handled)
		handle(call_in_handler, 0);
	run = dlsym(dlopen("libplugin.so", RTLD_NOW), "subject_run");
	run_padded(raise_alarm);
}

static bool storm_calls, storm_jumps;

static void add_padded(void)
{
	long long start = now();

	assert(subject_add(40, 2) == 42 && now() - start >= STORM_BUDGET_NS);
}

static void on_storm(int number)
{
	if (++handled >= STORM_SIGNALS)
		signal(number, SIG_IGN);
	if (storm_calls)
		add_padded();
	if (storm_jumps)
		siglongjmp(landing, 1);
}

static void storm(bool calls, bool jumps)
{
	storm_calls = calls;
	storm_jumps = jumps;
	handle(on_storm, 0);
	if (!sigsetjmp(landing, 1))
		set_timer(97, 97);
	while (handled < STORM_SIGNALS)
		add_padded();
	set_timer(0, 0);
}

SCENARIO(storm_of_jumps)
{
	storm(false, true);
}

SCENARIO(storm_of_calls)
{
	storm(true, false);
}

SCENARIO(storm_of_both)
{
	storm(true, true);
}
