// SPDX-License-Identifier: MIT
/* Every private page of a protected process is on colour, whatever it goes on to do. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include "checks.h"

#define HUGE (2 * MIB)
#define WRITERS 2
#define WRITTEN_PAGES 128

TEST(the_first_call_colours_every_private_page)
{
	char *guarded = touch(4 * PAGE);
	const volatile char *unwritten = calloc(1, MIB);
	struct census before;

	strcpy(guarded, "key"); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
	EXPECT(!mprotect(guarded, 4 * PAGE, PROT_NONE) && !unwritten[MIB / 2]);
	before = census_of_private();
	EXPECT(before.pages >= FEWEST_PAGES && before.reserved < before.pages / 8);
	EXPECT_CALL();
	EXPECT(all_coloured() && census_of_private().colours == RESERVED);
	EXPECT(census_of(guarded, 4 * PAGE).reserved == 4);
	EXPECT(!mprotect(guarded, PAGE, PROT_READ) && !strcmp(guarded, "key"));
	free((void *)unwritten);
}

static void *grow_stack(void *unused)
{
	volatile char frame[MIB];

	for (size_t at = MIB; at; at -= PAGE)
		frame[at - 1] = 1;
	EXPECT(all_coloured() && frame[MIB - 1]);
	return unused;
}

TEST(malloc_stack_growth_threads_and_mremap_stay_on_colour)
{
	const volatile char *unwritten;
	pthread_t thread;
	char *memory;

	EXPECT_CALL();
	for (size_t size = 64; size <= 4 * MIB; size *= 4)
		explicit_bzero(malloc(size), size); /* NOLINT(clang-analyzer-unix.Malloc) */
	unwritten = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	EXPECT(!unwritten[0] && frame_of((void *)unwritten) && all_coloured());
	grow_stack(NULL);
	EXPECT(!pthread_create(&thread, NULL, grow_stack, NULL) && !pthread_join(thread, NULL));
	memory = mremap(touch(MIB), MIB, 4 * MIB, MREMAP_MAYMOVE);
	EXPECT(memory != MAP_FAILED && memory[0] == 1);
	memset(memory, 2, 4 * MIB);
	EXPECT(all_coloured());
	EXPECT_CALL();
}

TEST(a_library_opened_later_is_coloured_at_once)
{
	double (*cosine)(double);

	EXPECT_CALL();
	EXPECT(!dlopen("libm.so.6", RTLD_NOW | RTLD_NOLOAD));
	cosine = dlsym(dlopen("libm.so.6", RTLD_NOW), "cos");
	EXPECT(cosine && cosine(0) == 1 && frame_of(cosine) && all_coloured());
}

TEST(both_sides_of_a_fork_stay_on_colour)
{
	char *memory = touch(MIB);
	pid_t child;

	EXPECT_CALL();
	child = fork_with_pagemap();
	memset(memory, child ? 2 : 3, MIB);
	touch(MIB);
	EXPECT(all_coloured());
	EXPECT_CALL();
	EXPECT(all_coloured() && memory[MIB - 1] == (child ? 2 : 3));
	if (!child)
		_exit(0);
	expect_success_of(child);
}

TEST(a_child_does_not_colour_its_parent)
{
	char *memory = touch(MIB);
	uint64_t frame = frame_of(memory);
	pid_t child = fork_with_pagemap();

	if (!child) {
		EXPECT_CALL();
		_exit(!all_coloured());
	}
	expect_success_of(child);
	EXPECT(frame_of(memory) == frame || census_of(memory, PAGE).reserved == 0);
	EXPECT(census_of(memory, MIB).reserved < MIB / PAGE / 8);
}

static char *touch_mergeable(void)
{
	char *memory = touch(MIB);

	EXPECT(!madvise(memory, MIB, MADV_MERGEABLE));
	return memory;
}

TEST(compaction_ksm_and_huge_pages_leave_the_pages_alone)
{
	const char *scans = "/sys/kernel/mm/ksm/full_scans";
	char *memory, *wide;
	uint64_t frame;
	size_t first;
	pid_t control;

	/* An ordinary process shows that KSM does merge such pages meanwhile. */
	control = fork_with_pagemap();
	if (!control) {
		memory = touch_mergeable();
		alarm(300);
		while (!frame_of(memory) || frame_of(memory) != frame_of(memory + PAGE))
			usleep(10000);
		_exit(0);
	}
	EXPECT_CALL();
	memory = touch_mergeable();
	frame = frame_of(memory);
	wide = touch(2 * HUGE);
	EXPECT(!madvise(wide, 2 * HUGE, MADV_HUGEPAGE));
	write_file("/sys/kernel/mm/ksm/pages_to_scan", "1000");
	write_file("/sys/kernel/mm/ksm/run", "1");
	expect_success_of(control);
	for (first = read_figure(scans, ""); read_figure(scans, "") < first + 4;)
		usleep(10000);
	write_file("/sys/kernel/mm/ksm/run", "0");
	write_file("/proc/sys/vm/compact_memory", "1");
	EXPECT(all_coloured() && frame_of(memory) == frame && frame_of(memory + PAGE) != frame);
}

static atomic_bool stop_writing;
static atomic_int writers_started;

/* Adds one to a word of each page, round after round; a lost write leaves a page behind. */
static void *keep_writing(void *unused)
{
	volatile uint64_t *words = (void *)touch(WRITTEN_PAGES * PAGE);

	for (uint64_t round = 0; !stop_writing || round < 2; round++) {
		for (size_t page = 0; page < WRITTEN_PAGES; page++)
			EXPECT(words[page * PAGE / sizeof(*words) + 1]++ == round);
		writers_started += !round;
	}
	return unused;
}

TEST(no_write_by_another_thread_is_lost_in_the_remap)
{
	pthread_t threads[WRITERS];

	for (int i = 0; i < WRITERS; i++)
		EXPECT(!pthread_create(&threads[i], NULL, keep_writing, NULL));
	while (writers_started < WRITERS)
		usleep(1000);
	EXPECT_CALL();
	EXPECT(all_coloured());
	usleep(50000);
	stop_writing = true;
	for (int i = 0; i < WRITERS; i++)
		EXPECT(!pthread_join(threads[i], NULL));
}

TEST(a_shared_mapping_stays_shared_and_a_private_one_leaves_its_file_alone)
{
	int fd = open("/tmp", O_RDWR | O_TMPFILE, 0600);
	char *shared, *private, byte;

	EXPECT(write(fd, "a", 1) == 1);
	shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	/* It reaches past the end of the file. */
	private = mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	EXPECT_CALL();
	*shared = 'b';
	*private = 'c';
	EXPECT(pread(fd, &byte, 1, 0) == 1 && byte == 'b' && all_coloured());
}

TEST(a_pinned_page_is_named_and_the_call_refused)
{
	struct iovec page = { touch(PAGE), PAGE };
	char address[32];
	int ends[2];

	EXPECT(!pipe(ends) && vmsplice(ends[1], &page, 1, 0) == PAGE);
	snprintf(address, sizeof(address), "%p", page.iov_base);
	EXPECT_ERROR(call_exclusive(), ENOTSUP, address);
	EXPECT(!close(ends[0]) && !close(ends[1]));
	EXPECT_CALL();
	EXPECT(all_coloured());
}
