// SPDX-License-Identifier: MIT
/* Colouring and the rest of the machine. Each test begins and ends with no colour reserved. */
#include <fcntl.h>
#include <linux/mman.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "tools/admin/admin.h"
#include "checks.h"

/* More than the scattered free pages, which may all be of other colours. */
#define SPAN (16 * MIB)
/* MemAvailable is an estimate, and moves as the page cache does. */
#define SLACK (5 * MIB)
#define POOL "/proc/sys/vm/nr_hugepages"

/* Sets reserve_colours; the command itself takes too long to start under emulation. */
static int reserve(unsigned int count)
{
	struct ft_admin *admin;
	int error;

	EXPECT(!ft_admin_open(&admin));
	error = ft_admin_set(admin, "reserve_colours", count);
	ft_admin_close(admin);
	return error;
}

static void note_held(const struct ft_admin_entry *entry, void *pages)
{
	if (!strcmp(entry->name, "colours.pages_held"))
		*(size_t *)pages = entry->value;
}

static size_t bytes_held(void)
{
	struct ft_admin *admin;
	size_t pages = 0;

	EXPECT(!ft_admin_open(&admin) && !ft_admin_status(admin, note_held, &pages));
	ft_admin_close(admin);
	return pages * PAGE;
}

/* The vDSO is a part of the kernel's image, so it can be on any colour, and cannot move. */
static size_t reserved_pages(void)
{
	const void *vdso =
		(void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
	size_t in_vdso = census_of(vdso, 2 * PAGE).reserved;

	if (in_vdso)
		printf("%zu reserved pages are the vDSO's\n", in_vdso);
	return census_of_private().reserved - in_vdso;
}

static size_t meminfo(const char *key)
{
	return read_figure("/proc/meminfo", key) * 1024;
}

/* Free pages on the lists of each CPU are not in MemAvailable, and can be many. */
static size_t bytes_on_cpu_lists(void)
{
	FILE *zones = fopen("/proc/zoneinfo", "r");
	size_t pages = 0;
	char line[256];

	EXPECT(zones != NULL);
	while (fgets(line, sizeof(line), zones)) {
		const char *count = strstr(line, " count:");

		if (count)
			pages += strtoul(count + strlen(" count:"), NULL, 10);
	}
	fclose(zones);
	return pages * PAGE;
}

static size_t available(void)
{
	write_file("/proc/sys/vm/compact_memory", "1");
	write_file("/proc/sys/vm/stat_refresh", "1");
	return meminfo("MemAvailable:");
}

static size_t unused(void)
{
	return available() + bytes_on_cpu_lists();
}

/* Pages that share a pageblock with the kernel's cannot be moved, and a few free ones are missed. */
TEST(an_ordinary_process_that_fills_memory_gets_next_to_no_reserved_page)
{
	char *first = touch(SPAN), *shared;
	size_t early = census_of(first, SPAN).reserved, kept, size, gained;
	int file = memfd_create("filled", 0);

	EXPECT(early > 0 && !reserve(4));
	kept = reserved_pages();
	size = available() * 85 / 100 / 4 & ~(PAGE - 1);
	EXPECT(!ftruncate(file, (off_t)size));
	shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
	EXPECT(shared != MAP_FAILED);
	gained = census_of(touch(3 * size), 3 * size).reserved + census_of(shared, size).reserved;
	printf("kept %zu of %zu reserved pages, and gained %zu in filling %zu MiB\n", kept, early,
	       gained, 4 * size / MIB);
	EXPECT(census_of_private().pages >= 3 * size / PAGE);
	EXPECT(kept < early / 2 && gained < bytes_held() / PAGE / 100);
	for (size_t at = 0; at < SPAN; at += PAGE)
		EXPECT(first[at] == 1);
	EXPECT(!reserve(0));
}

/* Reserving uses up the free huge pages, so this one finds no place and must be split. */
TEST(a_huge_page_in_an_otherwise_empty_machine_is_split_and_moved)
{
	const size_t huge = 2 * MIB;
	char *area =
		mmap(NULL, 2 * huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *memory = area + huge - (uintptr_t)area % huge;

	write_file("/proc/sys/vm/drop_caches", "1");
	memset(memory, 1, huge);
	EXPECT(!madvise(memory, huge, MADV_COLLAPSE));
	alarm(120);
	EXPECT(!reserve(4) && census_of(memory, huge).reserved == 0);
	EXPECT(memory[0] == 1 && !memcmp(memory, memory + 1, huge - 1) && !reserve(0));
}

TEST(reserving_under_pressure_kills_nothing_and_releasing_gives_all_back)
{
	size_t share = meminfo("MemTotal:") / 8, before = available(), size, during, held;
	char *ballast;

	/* Room for the colours, and little more. */
	size = (before - share * 3 / 2) & ~(PAGE - 1);
	ballast = touch(size);
	before = unused();
	EXPECT(!reserve(4));
	during = unused();
	held = bytes_held();
	EXPECT(!reserve(0));
	printf("available: %zu MiB, %zu reserved, %zu released\n", before / MIB, during / MIB,
	       unused() / MIB);
	EXPECT(held > share / 2 && during < before - held + SLACK && unused() > before - SLACK);

	/* No room: it refuses, and keeps nothing. */
	touch(share & ~(PAGE - 1));
	before = unused();
	EXPECT(reserve(4) == -ENOMEM && unused() > before - SLACK);
	EXPECT(read_figure("/proc/vmstat", "oom_kill ") == 0 && ballast[size - PAGE] == 1);
}

TEST(exclusive_is_refused_with_no_colours_or_with_a_huge_page_pool)
{
	pid_t child;

	EXPECT_ERROR(call_exclusive(), ENOTSUP, "fixedtime colours reserve");
	write_file(POOL, "2");
	EXPECT(!reserve(4) && read_figure(POOL, "") == 2);
	EXPECT_ERROR(call_exclusive(), ENOTSUP, "huge-page pool");
	write_file(POOL, "0");
	child = fork();
	if (!child) {
		EXPECT_CALL();
		EXPECT(reserve(0) == -EBUSY && reserve(2) == -EBUSY && reserve(17) == -ERANGE);
		_exit(0);
	}
	expect_success_of(child);
	EXPECT(!reserve(0));
}

static void reload(const char *parameters)
{
	const char *module = getenv("FIXEDTIME_MODULE");
	int fd = module ? open(module, O_RDONLY) : -1;

	EXPECT(!syscall(SYS_delete_module, "fixedtime", O_NONBLOCK));
	EXPECT(!syscall(SYS_finit_module, fd, parameters, 0) && !close(fd));
}

/* The library keeps the device open, which would keep the module loaded. */
static void in_child(void (*work)(void))
{
	pid_t child = fork();

	if (!child) {
		work();
		_exit(0);
	}
	expect_success_of(child);
}

static void *keep_faulting(void *nothing)
{
	while (!munmap(touch(MIB), MIB))
		;
	return nothing;
}

static void fault_on_two_cpus_until_refused(void)
{
	pthread_t thread;
	int error = 0;

	EXPECT_CALL();
	EXPECT(!pthread_create(&thread, NULL, keep_faulting, NULL));
	for (int round = 0; round < 1000 && !error; round++) {
		char *memory = touch(MIB);
		bool coloured = census_of(memory, MIB).reserved == MIB / PAGE;

		error = call_exclusive();
		EXPECT((coloured || error) && !munmap(memory, MIB));
	}
	EXPECT_ERROR(error, EIO, "can no longer protect");
}

/* With one probe to share, the two must not fault at once, so the other waits until it is asked. */
static void stand_by_a_miss(void)
{
	int asked[2];
	pid_t other;

	EXPECT(!pipe(asked));
	other = fork();
	if (!other) {
		EXPECT(read(asked[0], asked, 1) == 1);
		usleep(200000);
		fault_on_two_cpus_until_refused();
		_exit(0);
	}
	EXPECT_CALL();
	EXPECT(write(asked[1], "", 1) == 1);
	expect_success_of(other);
	EXPECT_CALL();
}

TEST(a_missed_probe_fails_its_own_process_and_unloading_gives_all_back)
{
	size_t share = meminfo("MemTotal:") / 8, before = unused();

	reload("reserve_colours=4 colour_probes=1");
	EXPECT(bytes_held() > share / 2 && unused() < before - bytes_held() + SLACK);
	in_child(stand_by_a_miss);
	reload("");
	printf("unused: %zu KiB before loading, %zu after unloading\n", before / 1024,
	       unused() / 1024);
	EXPECT(unused() > before - SLACK);
}

static void expect_isolation_only(void)
{
	timed_call(CREATE("lower", .budget_ns = MS, .require = FIXED_TIME_LEVEL_ISOLATION), 0);
	EXPECT_ERROR(call_exclusive(), ENOTSUP, "colouring is off");
}

TEST(a_missing_hook_turns_off_colouring_alone)
{
	reload("without=vma_alloc_folio");
	EXPECT(reserve(4) == -EOPNOTSUPP);
	in_child(expect_isolation_only);
	reload("");
}
