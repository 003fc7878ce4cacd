// SPDX-License-Identifier: MIT
/* The tests before this one lost no kernel memory. Needs the debug kernel and the rig. */
#include "harness.h"

/* An object must be five seconds old, and unchanged between two scans. */
static const char *scan(void)
{
	static char report[4096];

	nap_ns(6 * SECOND);
	for (int i = 0; i < 2; i++)
		if (write_text(KMEMLEAK, "scan"))
			err(1, KMEMLEAK);
	memset(report, 0, sizeof(report));
	must(read(must(open(KMEMLEAK, O_RDONLY)), report, sizeof(report) - 1));
	return report;
}

FIXTURE(unloaded){};

/* What the module still points to is lost only once it has gone. */
FIXTURE_SETUP(unloaded)
{
	ASSERT_EQ(0, unload_module());
}

FIXTURE_TEARDOWN(unloaded)
{
}

TEST_F_TIMEOUT(unloaded, kmemleak_finds_nothing_but_a_planted_leak, 600)
{
	EXPECT_STREQ("", scan());
	ASSERT_EQ(0, write_text(RIG "leak", "1"));
	EXPECT_NE(NULL, strstr(scan(), "rig_leak"));
}

TEST_HARNESS_MAIN
