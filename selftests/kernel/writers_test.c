// SPDX-License-Identifier: MIT
/* What fio writes beside reservations reaches the disk. Needs fio, and a disk for three files. */
#include "disk.h"

#define CLEAR "cd " FOLDER " && rm -f mapped buffered direct && truncate -s 1M buffers"
#define FIO "jobs=$PWD/selftests/kernel/writers.fio && cd " FOLDER " && fio --max-jobs=4 --minimal "
#define WRITE FIO "--do_verify=0 $jobs >/dev/null"
/* fio exits with 0 when a signal kills a job, so see that each has read its whole file. */
#define VERIFY FIO "--verify_only $jobs >log && [ $(cut -d';' -f6 log | grep -cx $FILE_KIB) = 3 ]"

static void export_number(const char *name, long value)
{
	char text[24];

	snprintf(text, sizeof(text), "%ld", value);
	must(setenv(name, text, 1));
}

static void begin_round(int round)
{
	long size = knob("FILE_KIB", 8192);

	export_number("ROUND", round);
	export_number("FILE_KIB", size);
	export_number("RATE", size * 1024 / knob("ROUND_SECONDS", 32));
	if (system(CLEAR))
		errx(1, "cannot clear " FOLDER);
}

static bool disk_is_whole(void)
{
	remount_disk();
	export_number("RATE", 0);
	return !system(VERIFY);
}

static bool is_running(pid_t pid)
{
	siginfo_t ended = {};

	must(waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT));
	return !ended.si_pid;
}

/* Counts in @done the reservations that begin and end while @writers run. */
static void reserve_beside(pid_t writers, long *done, long wanted)
{
	while (access(FOLDER "/direct", F_OK) && is_running(writers))
		nap_ns(10 * MS);
	while (*done < wanted && is_running(writers)) {
		int64_t start = now_ns();

		reserve_colours(4);
		if (is_running(writers))
			fprintf(stderr, "# reservation %ld took %.1f s\n", ++*done,
				(double)(now_ns() - start) / SECOND);
		change_setting("reserve_colours", 0);
	}
}

TEST_F_TIMEOUT(ext4, mapped_and_direct_writers_lose_nothing_beside_reservations, 7200)
{
	long done = 0, wanted = knob("RESERVATIONS", 100);
	int round = 0, file;

	while (done < wanted) {
		pid_t writers;

		begin_round(++round);
		writers = spawn(_exit(!!system(WRITE)));
		reserve_beside(writers, &done, wanted);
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
