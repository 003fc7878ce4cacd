// SPDX-License-Identifier: MIT
/* What fio writes beside reservations reaches the disk. Needs fio, and a disk of 64 MiB. */
#include "disk.h"

#define CLEAR "cd " FOLDER " && rm -f mapped buffered direct && truncate -s 1M buffers"
#define FIO "jobs=$PWD/selftests/kernel/writers.fio && cd " FOLDER " && fio"
#define WRITE "export RATE=256k && " FIO " --do_verify=0 $jobs >/dev/null"
/* fio exits with 0 when a signal kills a job, so see that it has read everything. */
#define VERIFY \
	"export RATE=0 && " FIO " --verify_only $jobs >log && grep -q 'READ:.*io=24.0MiB' log"

static void begin_round(int round)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", round);
	must(setenv("ROUND", text, 1));
	if (system(CLEAR))
		errx(1, "cannot clear " FOLDER);
}

static bool disk_is_whole(void)
{
	remount_disk();
	return !system(VERIFY);
}

static bool is_running(pid_t pid)
{
	siginfo_t ended = {};

	must(waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT));
	return !ended.si_pid;
}

/* Gives the number of reservations that began and ended while @writers ran. */
static long reserve_beside(pid_t writers)
{
	long count = 0;

	while (access(FOLDER "/direct", F_OK) && is_running(writers))
		nap_ns(10 * MS);
	for (;; count++) {
		reserve_colours(4);
		change_setting("reserve_colours", 0);
		if (!is_running(writers))
			return count;
	}
}

TEST_F_TIMEOUT(ext4, mapped_and_direct_writers_lose_nothing_beside_reservations, 86400)
{
	long done = 0;
	int round = 0, file;

	while (done < knob("RESERVATIONS", 100)) {
		pid_t writers;

		begin_round(++round);
		writers = spawn(_exit(!!system(WRITE)));
		done += reserve_beside(writers);
		ASSERT_EQ(0, join(writers));
		ASSERT_TRUE(disk_is_whole());
		TH_LOG("round %d is whole, after %ld reservations in all", round, done);
	}

	/* The control: fio notices one page that has lost its data. */
	file = must(open(FOLDER "/mapped", O_WRONLY));
	must(pwrite(file, shared_memory(PAGE), PAGE, 100 * PAGE));
	close(file);
	EXPECT_FALSE(disk_is_whole());
}

TEST_HARNESS_MAIN
