// SPDX-License-Identifier: MIT
/* Who shares a quota with whom. */
#include "harness.h"

#define QUOTA 3

static void use_up_descriptors(volatile int *count)
{
	while (open(FIXEDTIME_DEVICE, O_RDWR) >= 0)
		++*count;
	raise(SIGSTOP);
}

/* The descriptors that two processes can open between them, each placed by @place. */
static int descriptors_of_two(void (*place)(int which))
{
	uint64_t usual = change_setting("max_descriptors", QUOTA);
	volatile int *count = shared_memory(sizeof(*count));
	pid_t children[2];

	for (int i = 0; i < 2; i++)
		join(children[i] = spawn(place(i); use_up_descriptors(count)));
	for (int i = 0; i < 2; i++)
		stop(children[i]);
	change_setting("max_descriptors", usual);
	return *count;
}

TEST(containers_that_root_made_have_a_quota_each)
{
	EXPECT_EQ(2 * QUOTA, descriptors_of_two(in_a_container));
}

TEST(services_of_one_user_share_a_quota_until_they_are_separated)
{
	EXPECT_EQ(QUOTA, descriptors_of_two(in_a_service));
	change_setting("domain_cgroup_depth", 1);
	EXPECT_EQ(2 * QUOTA, descriptors_of_two(in_a_service));
	change_setting("domain_cgroup_depth", 0);
}

TEST_HARNESS_MAIN
