// SPDX-License-Identifier: MIT
/* Reloads, CPU hotplug and churn leave no memory behind. STRESS_SECONDS and STRESS_RELOADS size it. */
#include <pthread.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "harness.h"

#define USERS 3
#define KIB_NOISE 6144

/* Free pages that wait on per-CPU lists, which MemFree leaves out. */
static long per_cpu_kib(void)
{
	FILE *file = fopen("/proc/zoneinfo", "r");
	long pages = 0, count;
	char line[256];

	while (fgets(line, sizeof(line), file))
		if (sscanf(line, " count: %ld", &count) == 1)
			pages += count;
	fclose(file);
	return pages * PAGE / 1024;
}

/* On the debug kernel KASAN's quarantine fills the slabs, and kmemleak watches them instead. */
static long used_kib(void)
{
	const char *path = "/proc/meminfo";

	nap_ns(SECOND);
	write_text("/proc/sys/vm/drop_caches", "3");
	write_text("/proc/sys/vm/stat_refresh", "1");
	return read_field(path, "MemTotal:") - read_field(path, "MemFree:") - per_cpu_kib() -
	       read_field(path, "Cached:") - (debug_kernel() ? read_field(path, "Slab:") : 0);
}

TEST(the_memory_measure_sees_descriptors)
{
	long before = used_kib();

	for (int i = 0; i < 1000; i++)
		open_device();
	EXPECT_GT(used_kib() - before, KIB_NOISE);
}

static void work(void *unused)
{
	spin_ns(random() % (300 * US));
	if (random() % 4 == 0)
		nap_ns(100 * US);
}

static void *make_calls(void *interval)
{
	for (int i = 0; i < 3; i++)
		if (fixed_time_call(interval, work, NULL))
			errx(1, "%s", fixed_time_error());
	return NULL;
}

static struct fixed_time_interval *stress_interval(void)
{
	return make_interval("stress",
			     (struct fixed_time_options){ .budget_ns = MS, .wait = random() % 2 });
}

/* Sends *fd if it is valid, and else receives one. */
static bool pass_descriptor(int socket, int *fd)
{
	char space[CMSG_SPACE(sizeof(int))] __attribute__((aligned(8))) = "", byte = 0;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = space,
				  .msg_controllen = sizeof(space) };
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	if (*fd >= 0) {
		*header = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(header), fd, sizeof(int));
		return must(sendmsg(socket, &message, 0));
	}
	if (!must(recvmsg(socket, &message, 0)))
		return false;
	memcpy(fd, CMSG_DATA(header), sizeof(int));
	return true;
}

/* Makes the last close come from another user, while the attached thread may still run. */
static void collect_descriptors(int socket)
{
	for (int fd = -1; pass_descriptor(socket, &fd); fd = -1) {
		if (map_page(fd, FIXEDTIME_MMAP_COUNTERS, PROT_READ) != MAP_FAILED)
			errx(1, "mapped another thread's counters");
		nap_ns(random() % (2 * MS));
		close(fd);
	}
}

enum scenario { THREADS, FORK_INSIDE, EXEC_INSIDE, EXIT_INSIDE, KILLED, PASS, SCENARIOS };

static void play(enum scenario scenario, int socket)
{
	struct fixed_time_interval *interval = scenario == PASS ? NULL : stress_interval();
	pthread_t threads[2];
	struct link link;

	switch (scenario) {
	case THREADS:
		for (int i = 0; i < 2; i++)
			pthread_create(&threads[i], NULL, make_calls, interval);
		for (int i = 0; i < 2; i++)
			pthread_join(threads[i], NULL);
		break;
	case FORK_INSIDE:
		close(STDERR_FILENO); /* the library warns of this */
		fixed_time_begin(interval);
		join(spawn(fixed_time_end(interval); make_calls(interval)));
		fixed_time_end(interval);
		break;
	case EXEC_INSIDE:
		fixed_time_begin(interval);
		must(execl("/vm/bin/busybox", "true", NULL));
		break;
	case EXIT_INSIDE:
		fixed_time_begin(interval);
		break;
	case KILLED:
		pthread_create(&threads[0], NULL, make_calls, interval);
		for (;;)
			make_calls(interval);
	default:
		link = attach();
		enter(&link, MS);
		pass_descriptor(socket, &link.fd);
		detach(&link);
		spin_ns(2 * MS);
	}
}

/* Rests several times as long as it works, so that the host stays usable. */
static void churn(int64_t end, int socket, _Atomic long *played)
{
	srandom(getpid());
	for (long round = 0; round < SCENARIOS || now_ns() < end; round++, ++*played) {
		enum scenario scenario = (round + getpid()) % SCENARIOS;
		int64_t start = now_ns();
		pid_t child = spawn(play(scenario, socket));
		int outcome;

		if (scenario == KILLED) {
			nap_ns(random() % (60 * MS));
			kill(child, SIGSTOP);
			kill(child, SIGCONT);
			kill(child, SIGKILL);
		}
		must(waitpid(child, &outcome, 0));
		if (outcome != (scenario == KILLED ? SIGKILL : 0))
			errx(1, "scenario %d ended with status %#x", scenario, outcome);
		nap_ns(MIN(4 * (now_ns() - start), MAX(end - now_ns(), 0)));
	}
}

FIXTURE(memory)
{
	long before;
};

FIXTURE_SETUP(memory)
{
	join(spawn(make_calls(stress_interval())));
	self->before = used_kib();
}

FIXTURE_TEARDOWN(memory)
{
	long grown = used_kib() - self->before;

	TH_LOG("memory in use grew by %ld KiB", grown);
	EXPECT_LT(grown, KIB_NOISE);
	EXPECT_EQ(0, status("descriptors"));
	EXPECT_EQ(0, status("threads"));
}

TEST_F_TIMEOUT(memory, survives_reloads, 3600)
{
	long reloads = knob("STRESS_RELOADS", 200);

	for (long i = 0; i < reloads; i++) {
		ASSERT_EQ(0, join(spawn(become(new_user()); make_calls(stress_interval()))));
		ASSERT_EQ(0, unload_module());
		ASSERT_EQ(0, load_module(""));
	}
	TH_LOG("%ld reloads", reloads);
}

TEST_F_TIMEOUT(memory, survives_churn_and_cpu_hotplug, 86400)
{
	int64_t end = now_ns() + knob("STRESS_SECONDS", 600) * SECOND;
	_Atomic long *played = shared_memory(sizeof(*played));
	struct listener listener = listen_for_events();
	long events = 0, hotplugs = 0;
	pid_t children[USERS + 1];
	struct event event;
	int pair[2];

	must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	for (int i = 0; i < USERS; i++)
		children[i] = spawn(become(new_user()); churn(end, pair[0], played));
	close(pair[0]);
	children[USERS] = spawn(become(new_user()); collect_descriptors(pair[1]));

	for (; now_ns() < end; hotplugs++) {
		ASSERT_EQ(0, write_text("/sys/devices/system/cpu/cpu1/online", "0"));
		nap_ns(300 * MS);
		ASSERT_EQ(0, write_text("/sys/devices/system/cpu/cpu1/online", "1"));
		for (int64_t next = now_ns() + 2 * SECOND; now_ns() < next;)
			events += next_event(&listener, 100, &event);
	}
	for (int i = 0; i <= USERS; i++)
		EXPECT_EQ(0, join(children[i]));

	TH_LOG("%ld processes, %ld hotplug cycles, %ld events, %ld cleanses, %ld holds", *played,
	       hotplugs, events, status("cleanses"), status("holds"));
	EXPECT_GT(status("cleanses"), 0);
}

TEST_HARNESS_MAIN
