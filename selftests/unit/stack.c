// SPDX-License-Identifier: MIT
/*
 * The first write to a page of stack faults, in a new thread and after a fork, unless the work has
 * been there already. So the pad must take that fault before it waits, and not on its way out.
 */
#include <alloca.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "calls.h"

#define PAGE 4096UL

static char *fresh_page;
static volatile long sleeps_at_end, sleeps_at_fault;

static long sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void on_fault(int number)
{
	(void)number;
	sleeps_at_fault = sleeps();
	mprotect(fresh_page, PAGE, PROT_READ | PROT_WRITE);
}

/* Ends the call with about @room bytes of stack left above a page that faults. */
static __attribute__((noinline)) void end_above_a_fresh_page(struct fixed_time_interval *interval,
							     size_t room)
{
	char *frame = __builtin_frame_address(0);
	size_t depth = (uintptr_t)frame % PAGE + PAGE;
	volatile char *bottom = alloca(depth - room);

	*bottom = 0;
	fresh_page = frame - depth - PAGE;
	EXPECT(!mprotect(fresh_page, PAGE, PROT_READ));
	sleeps_at_end = sleeps(); /* only now, since mprotect() waits for any reader of our maps */
	EXPECT(!fixed_time_end(interval));
	EXPECT(!mprotect(fresh_page, PAGE, PROT_READ | PROT_WRITE));
}

static __attribute__((noinline)) void grow_stack(void)
{
	volatile char room[8 * PAGE];

	for (size_t i = sizeof(room); i; i -= PAGE)
		room[i - 1] = 0;
}

TEST(the_way_out_needs_no_fresh_page_of_stack)
{
	static char spare[16 * PAGE];
	struct fixed_time_interval *interval =
		CREATE("stack", .budget_ns = 4 * MS, .wait = FIXED_TIME_WAIT_SLEEP);
	struct sigaction action = { .sa_handler = on_fault, .sa_flags = SA_ONSTACK };
	int early = 0;

	EXPECT(!sigaltstack(&(stack_t){ .ss_sp = spare, .ss_size = sizeof(spare) }, NULL));
	EXPECT(!sigaction(SIGSEGV, &action, NULL));
	grow_stack();
	timed_call(interval, 0);
	for (size_t room = 256; room < PAGE; room += 16) {
		uint64_t overtimes = stats(interval).overtimes;

		EXPECT(!fixed_time_begin(interval));
		sleeps_at_fault = -1;
		end_above_a_fresh_page(interval, room);
		/* A late call is reported, which takes more stack. */
		if (sleeps_at_fault < 0 || stats(interval).overtimes != overtimes)
			continue;
		EXPECT(sleeps_at_fault == sleeps_at_end);
		early += sleeps() > sleeps_at_end;
	}
	EXPECT(early);
}
