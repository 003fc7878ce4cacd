// SPDX-License-Identifier: MIT
/*
 * A model of the CPU's shadow stack. It steps through a program from one SIGUSR1 to the
 * next, and prints how many returns it saw and how many went where no call had come from.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPCODE_RET 0xc3
#define LONGEST_INSTRUCTION 15
#define DEPTH 4096

static pid_t child;

static int resume(enum __ptrace_request how)
{
	int status = 0;

	ptrace(how, child, 0, 0);
	waitpid(child, &status, 0);
	return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static unsigned long peek(unsigned long address)
{
	return ptrace(PTRACE_PEEKDATA, child, address, 0);
}

/* Only a call both pushes the next instruction's address and goes elsewhere. */
static bool was_call(const struct user_regs_struct *before, const struct user_regs_struct *after)
{
	return after->rsp == before->rsp - 8 && peek(after->rsp) != after->rip &&
	       peek(after->rsp) - before->rip - 1 < LONGEST_INSTRUCTION;
}

int main(int argc, char **argv)
{
	static unsigned long shadow[DEPTH];
	unsigned int depth = 0, returns = 0, faults = 0;
	struct user_regs_struct before, after;
	int stop;

	child = argc > 1 ? fork() : -1;
	if (!child && !ptrace(PTRACE_TRACEME, 0, 0, 0))
		execvp(argv[1], argv + 1);
	if (child <= 0)
		return 2;
	waitpid(child, NULL, 0);
	do {
		stop = resume(PTRACE_CONT);
	} while (stop == SIGTRAP);
	ptrace(PTRACE_GETREGS, child, 0, &after);
	while (depth < DEPTH && (stop = resume(PTRACE_SINGLESTEP)) == SIGTRAP) {
		before = after;
		ptrace(PTRACE_GETREGS, child, 0, &after);
		if (was_call(&before, &after)) {
			shadow[depth++] = peek(after.rsp);
		} else if (depth && (peek(before.rip) & 0xff) == OPCODE_RET) {
			returns++;
			faults += shadow[--depth] != after.rip;
		}
	}
	kill(child, SIGKILL);
	printf("%u %u\n", returns, faults);
	return stop != SIGUSR1;
}
