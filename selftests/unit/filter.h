/* SPDX-License-Identifier: MIT */
/* A seccomp filter that a test installs on itself. */
#ifndef FILTER_H
#define FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "expect.h"

/* Applies @listed to the given system calls, and @others to the rest. */
static inline void filter(const int *calls, int count, uint32_t listed, uint32_t others)
{
	struct sock_filter code[16] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0) };
	struct sock_fprog program = { count + 3, code };

	for (int i = 0; i < count; i++)
		code[1 + i] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i], count - i, 0);
	code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET, others);
	code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET, listed);
	EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EXPECT(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

#endif
