// SPDX-License-Identifier: MIT
/* "confined FILTER CMD..." runs CMD under a seccomp filter like those that systemd makes. */
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static scmp_filter_ctx deny_write_execute(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(mprotect), 1,
			 SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC));
	return filter;
}

static scmp_filter_ctx allow_only(char *names)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

	while (names)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW,
				 seccomp_syscall_resolve_name(strsep(&names, ",")), 0);
	return filter;
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		fputs("usage: confined deny-write-execute|CALL,CALL... CMD...\n", stderr);
		return 64;
	}
	if (!seccomp_load(strcmp(argv[1], "deny-write-execute") ? allow_only(argv[1])
								: deny_write_execute()))
		execv(argv[2], argv + 2);
	perror("confined");
	return 70;
}
