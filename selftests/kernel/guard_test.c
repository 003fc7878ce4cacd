// SPDX-License-Identifier: MIT
/* What an unprivileged user cannot do through the module. */
#include <sys/stat.h>
#include <sys/random.h>

#include "harness.h"

TEST(the_device_is_closed_to_users_outside_its_group)
{
	must(setresgid(1002, 1002, 1002));
	must(setresuid(1002, 1002, 1002));
	EXPECT_EQ(-1, open(FIXEDTIME_DEVICE, O_RDONLY));
	EXPECT_EQ(EACCES, errno);
}

static bool is_useless(int fd)
{
	struct fixedtime_exclusive request = { .size = sizeof(request) };

	return map_page(fd, FIXEDTIME_MMAP_COUNTERS, PROT_READ) == MAP_FAILED && errno == EPERM &&
	       map_page(fd, FIXEDTIME_MMAP_CONTROL, PROT_READ) == MAP_FAILED && errno == EPERM &&
	       call_bare(fd, FIXEDTIME_IOC_TAINT) == -EPERM &&
	       call_bare(fd, FIXEDTIME_IOC_CLEANSE) == -EPERM &&
	       call(fd, FIXEDTIME_IOC_EXCLUSIVE, &request) == -EPERM;
}

TEST(anothers_descriptor_shows_no_counters_and_does_nothing)
{
	struct link link = attach();

	EXPECT_FALSE(is_useless(link.fd));
	EXPECT_EQ(0, join(spawn(become(new_user()); _exit(!is_useless(link.fd)))));
}

TEST(the_counter_page_cannot_be_written)
{
	int memory = must(open("/proc/self/mem", O_RDWR));
	struct link link = attach();

	EXPECT_EQ(MAP_FAILED, map_page(link.fd, FIXEDTIME_MMAP_COUNTERS, PROT_READ | PROT_WRITE));
	EXPECT_EQ(-1, mprotect((void *)link.counters, PAGE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(-1, pwrite(memory, "x", 1, (uintptr_t)link.counters));
}

static void visit_nothing(const struct ft_admin_entry *entry, void *data)
{
	errx(1, "the module told of %s", entry->name);
}

static bool netlink_refuses(void)
{
	return ft_admin_status(connect_admin(), visit_nothing, NULL) == -EPERM &&
	       ft_admin_settings(connect_admin(), visit_nothing, NULL) == -EPERM &&
	       ft_admin_set(connect_admin(), "spin_cap_us", 1) == -EPERM &&
	       ft_admin_subscribe(connect_admin()) == -EPERM;
}

TEST(status_settings_and_events_need_the_administrator)
{
	struct ft_admin *admin;

	become(new_user());
	EXPECT_TRUE(netlink_refuses());
	must(unshare(CLONE_NEWUSER));
	EXPECT_TRUE(netlink_refuses());
	must(unshare(CLONE_NEWNET));
	EXPECT_EQ(-ENOENT, ft_admin_open(&admin));
}

/* How many descriptors open before the quota refuses one; 0 if it never does. */
static int open_all(void)
{
	for (int count = 0; count < 100; count++)
		if (open(FIXEDTIME_DEVICE, O_RDWR) < 0)
			return errno == EDQUOT ? count : 0;
	return 0;
}

FIXTURE(quota)
{
	uint64_t old;
};

FIXTURE_SETUP(quota)
{
	self->old = change_setting("max_descriptors", 8);
}

FIXTURE_TEARDOWN(quota)
{
	become(0);
	change_setting("max_descriptors", self->old);
}

TEST_F(quota, bounds_each_users_descriptors_apart)
{
	int first;

	become(new_user());
	first = open_device();
	EXPECT_EQ(7, open_all());
	close(first);
	EXPECT_EQ(1, open_all());
	become(new_user());
	EXPECT_EQ(8, open_all());
}

/* As newuidmap would for a user with subordinate IDs. */
TEST_F(quota, is_shared_by_a_users_subordinate_ids)
{
	uid_t user = new_user();
	char path[64];
	pid_t child;

	child = spawn(become(user); open_device(); must(unshare(CLONE_NEWUSER)); raise(SIGSTOP);
		      must(setresuid(1, 1, 1)); _exit(open_all()));
	ASSERT_TRUE(WIFSTOPPED(join(child)));
	snprintf(path, sizeof(path), "/proc/%d/uid_map", child);
	ASSERT_EQ(0, write_text(path, "1 90000000 1"));
	kill(child, SIGCONT);
	EXPECT_EQ(7, WEXITSTATUS(join(child)));
}

TEST(descriptors_are_charged_to_the_users_cgroup)
{
	const char *stat = "/sys/fs/cgroup/guard/memory.current";
	long before;

	ASSERT_EQ(0, write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory"));
	mkdir("/sys/fs/cgroup/guard", 0755);
	ASSERT_EQ(0, write_text("/sys/fs/cgroup/guard/cgroup.procs", "0"));
	before = read_number(stat);
	for (int i = 0; i < 500; i++)
		open_device();
	/* The kernel charges in batches. */
	EXPECT_GT(read_number(stat) - before, 400 * 2 * PAGE);
}

static void scribble_and_die(int round)
{
	struct link link = attach();

	for (int i = 0; i < 4; i++) {
		must(getrandom((void *)link.control, PAGE, 0));
		link.control->clock %= 3;
		link.control->phase %= round % 2 ? 4 : UINT32_MAX;
		link.control->budget_ns >>= round * 11 % 64;
		link.control->start >>= round * 7 % 64;
		nap_ns(US);
	}
	if (round % 3)
		raise(SIGKILL);
}

/* scripts/vm fails the run if the kernel logs a warning. */
TEST(rubbish_in_the_control_page_harms_nothing)
{
	struct listener listener = listen_for_events();
	uint64_t cap = change_setting("hold_cap_us", 1000);
	struct event event;
	int events = 0;

	for (int round = 0; round < 24; round++)
		EXPECT_EQ(round % 3 ? SIGKILL : 0,
			  join(spawn(become(new_user()); scribble_and_die(round))));
	change_setting("hold_cap_us", cap);
	for (; next_event(&listener, 100, &event); events++)
		for (char *letter = event.interval; *letter; letter++)
			ASSERT_TRUE(*letter >= ' ' && *letter <= '~');
	EXPECT_GT(events, 0);
	EXPECT_EQ(0, status("descriptors"));
}

TEST_HARNESS_MAIN
