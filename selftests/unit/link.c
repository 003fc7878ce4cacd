// SPDX-License-Identifier: MIT
/* A thread's pool of random bytes. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "calls.h"
#include "core/kernel/link.h"

/* Through the raw system call, which runs no fork handler. */
TEST(a_forked_child_draws_other_randomness)
{
	uint8_t ours[16], *theirs = ft_os_map(sizeof(ours), MAP_SHARED);
	struct ft_link link = { 0 };
	pid_t child;

	EXPECT(theirs && !ft_link_connect(&link) && !ft_link_random(&link, ours, sizeof(ours)));
	child = (pid_t)syscall(SYS_fork);
	if (!child)
		_exit(ft_link_connected(&link) || ft_link_random(&link, theirs, sizeof(ours)));
	expect_success_of(child);
	EXPECT(!ft_link_random(&link, ours, sizeof(ours)));
	EXPECT(memcmp(ours, theirs, sizeof(ours)) != 0);
}
