// SPDX-License-Identifier: MIT
/* Scenarios that start "$NEXT add" with an empty environment, each in another way. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MANY 5000

static char *words[] = { "next", "add", NULL }, *empty[] = { NULL };

static const char *next(void)
{
	return getenv("NEXT") ?: "/proc/self/exe";
}

static void __attribute__((noreturn)) fail(int error)
{
	printf("not started: %s\n", strerrorname_np(error));
	exit(0);
}

static void __attribute__((noreturn)) exit_as_child(void)
{
	int status;

	assert(wait(&status) > 0 && WIFEXITED(status));
	exit(WEXITSTATUS(status));
}

SCENARIO(by_execve)
{
	execve(next(), words, empty);
	fail(errno);
}

SCENARIO(by_execl)
{
	const char *path = strdupa(next());

	clearenv();
	execl(path, "next", "add", NULL);
	fail(errno);
}

SCENARIO(by_fexecve)
{
	fexecve(open(next(), O_PATH | O_CLOEXEC), words, empty);
	fail(errno);
}

SCENARIO(by_execveat)
{
	execveat(open("/", O_PATH | O_CLOEXEC), next() + 1, words, empty, 0);
	fail(errno);
}

SCENARIO(by_syscall)
{
	syscall(SYS_execve, next(), words, NULL);
	fail(errno);
}

static void spawn(char **environment)
{
	pid_t child;
	int error = posix_spawn(&child, next(), NULL, NULL, words, environment);

	if (error)
		fail(error);
	exit_as_child();
}

SCENARIO(by_posix_spawn)
{
	spawn(empty);
}

/* Their array alone is larger than the stack that posix_spawn() gives its child. */
SCENARIO(with_many_variables)
{
	static char *environment[MANY + 1];

	for (int i = 0; i < MANY; i++)
		assert(asprintf(&environment[i], "V%d=", i) > 0);
	spawn(environment);
}

SCENARIO(by_system)
{
	char *command;

	assert(asprintf(&command, "%s add", next()) > 0);
	clearenv();
	exit(system(command) != 0); // NOLINT(cert-env33-c)
}
