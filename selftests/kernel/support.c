// SPDX-License-Identifier: MIT
/* The helpers that the kselftests share. */
#include <grp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <x86intrin.h>

#include "support.h"

#define GUEST_DEVICE_GROUP 900

int open_device(void)
{
	return must(open(FIXEDTIME_DEVICE, O_RDWR));
}

void *map_page(int fd, off_t offset, int protection)
{
	return mmap(NULL, PAGE, protection, MAP_SHARED, fd, offset);
}

int call(int fd, unsigned long command, void *argument)
{
	return ioctl(fd, command, argument) ? -errno : 0;
}

int call_bare(int fd, unsigned long command)
{
	return call(fd, command,
		    &(struct fixedtime_request){ sizeof(struct fixedtime_request), 0 });
}

struct link attach(void)
{
	struct link link = { .fd = open_device() };

	if (call_bare(link.fd, FIXEDTIME_IOC_ATTACH))
		err(1, "attach");
	link.counters = must(map_page(link.fd, FIXEDTIME_MMAP_COUNTERS, PROT_READ));
	link.control = must(map_page(link.fd, FIXEDTIME_MMAP_CONTROL, PROT_READ | PROT_WRITE));
	return link;
}

void detach(struct link *link)
{
	must(munmap((void *)link->counters, PAGE));
	must(munmap((void *)link->control, PAGE));
	must(close(link->fd));
}

void enter(struct link *link, uint64_t budget_ns)
{
	link->control->budget_ns = budget_ns;
	link->control->start = link->control->clock == FIXEDTIME_CLOCK_TSC ? __rdtsc() : now_ns();
	link->control->entries++;
	link->control->phase = FIXEDTIME_PHASE_WORK;
}

void leave(struct link *link)
{
	link->control->phase = FIXEDTIME_PHASE_OUTSIDE;
}

int load_module(const char *parameters)
{
	int fd = must(open(getenv("FIXEDTIME_MODULE"), O_RDONLY));
	int error = syscall(SYS_finit_module, fd, parameters, 0) ? -errno : 0;

	close(fd);
	if (!error)
		must(chown(FIXEDTIME_DEVICE, 0, GUEST_DEVICE_GROUP));
	return error;
}

int unload_module(void)
{
	return syscall(SYS_delete_module, "fixedtime", O_NONBLOCK) ? -errno : 0;
}

struct fixedtime_info info(void)
{
	struct fixedtime_info answer = { .size = sizeof(answer) };
	int fd = open_device();

	must(ioctl(fd, FIXEDTIME_IOC_INFO, &answer));
	close(fd);
	return answer;
}

static void check(int result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror(-result));
}

struct ft_admin *connect_admin(void)
{
	struct ft_admin *admin;

	check(ft_admin_open(&admin), "netlink");
	return admin;
}

struct lookup {
	const char *name;
	bool found;
	uint64_t value;
	char text[512];
};

static void match(const struct ft_admin_entry *entry, void *data)
{
	struct lookup *lookup = data;

	if (strcmp(entry->name, lookup->name))
		return;
	lookup->found = true;
	lookup->value = entry->value;
	snprintf(lookup->text, sizeof(lookup->text), "%s", entry->text ?: "");
}

static const struct lookup *look_up(typeof(ft_admin_status) *query, const char *name)
{
	struct ft_admin *admin = connect_admin();
	static struct lookup lookup;

	lookup = (struct lookup){ .name = name };
	check(query(admin, match, &lookup), name);
	check(lookup.found ? 0 : -ENOKEY, name);
	ft_admin_close(admin);
	return &lookup;
}

int64_t status(const char *name)
{
	return look_up(ft_admin_status, name)->value;
}

const char *status_text(const char *name)
{
	return look_up(ft_admin_status, name)->text;
}

uint64_t change_setting(const char *name, uint64_t value)
{
	uint64_t old = look_up(ft_admin_settings, name)->value;
	struct ft_admin *admin = connect_admin();

	check(ft_admin_set(admin, name, value), name);
	ft_admin_close(admin);
	return old;
}

struct listener listen_for_events(void)
{
	struct listener listener = { .admin = connect_admin() };

	listener.fd = ft_admin_subscribe(listener.admin);
	check(listener.fd, "subscribe");
	return listener;
}

static void fill_event(const struct ft_admin_entry *entry, void *data)
{
	struct event *event = data;
	size_t used = strlen(event->fields);

	snprintf(event->fields + used, sizeof(event->fields) - used, "%s ", entry->name);
	if (!strcmp(entry->name, "kind"))
		snprintf(event->kind, sizeof(event->kind), "%s", entry->text);
	else if (!strcmp(entry->name, "interval"))
		snprintf(event->interval, sizeof(event->interval), "%s", entry->text);
	else if (!strcmp(entry->name, "count"))
		event->count = entry->value;
	else if (!strcmp(entry->name, "overruns"))
		event->overruns = entry->value;
	else if (!strcmp(entry->name, "uid"))
		event->uid = entry->value;
	else if (!strcmp(entry->name, "pid"))
		event->pid = entry->value;
}

bool next_event(struct listener *listener, int timeout_ms, struct event *event)
{
	memset(event, 0, sizeof(*event));
	if (!must(poll(&(struct pollfd){ listener->fd, POLLIN, 0 }, 1, timeout_ms)))
		return false;
	check(ft_admin_receive(listener->admin, fill_event, event), "receive");
	return true;
}

struct fixed_time_interval *make_interval(const char *name, struct fixed_time_options options)
{
	struct fixed_time_interval *interval;

	options.size = sizeof(options);
	options.require = FIXED_TIME_LEVEL_ISOLATION;
	if (fixed_time_create(name, &options, &interval))
		errx(1, "%s", fixed_time_error());
	return interval;
}

uid_t new_user(void)
{
	static uid_t made;

	return 100000 + getpid() * 16 + made++;
}

void become(uid_t uid)
{
	must(setresuid(0, 0, 0));
	must(setgroups(1, (gid_t[]){ GUEST_DEVICE_GROUP }));
	must(setresgid(uid, uid, 0));
	must(setresuid(uid, uid, 0));
}

void join_cgroup(const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), CGROUPS "%s", name);
	mkdir(path, 0755);
	snprintf(path, sizeof(path), CGROUPS "%s/cgroup.procs", name);
	check(write_text(CGROUPS "cgroup.subtree_control", "+memory") ?: write_text(path, "0"),
	      path);
}

/* Only a process outside a namespace can give it a range of IDs. */
static void map_ids(pid_t pid, int first, int ready)
{
	char path[64], range[32];

	must(read(ready, range, 1));
	snprintf(range, sizeof(range), "0 %d 65536", first);
	for (const char *kind = "ug"; *kind; kind++) {
		snprintf(path, sizeof(path), "/proc/%d/%cid_map", pid, *kind);
		check(write_text(path, range), path);
	}
}

void in_a_container(int which)
{
	pid_t self = getpid(), runtime;
	int ready[2];

	must(pipe(ready));
	runtime = spawn(map_ids(self, (which + 20) * 100000, ready[0]));
	must(setgroups(1, (gid_t[]){ GUEST_DEVICE_GROUP }));
	must(unshare(CLONE_NEWUSER));
	must(write(ready[1], "", 1));
	join(runtime);
	must(setresgid(0, 0, 0));
	must(setresuid(0, 0, 0));
}

void in_a_service(int which)
{
	join_cgroup(which ? "second" : "first");
	become(1000);
}

void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	must(sched_setaffinity(0, sizeof(set), &set));
}

void run_first(int priority)
{
	must(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority }));
}

void *shared_memory(size_t size)
{
	return must(mmap(NULL, size, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
}

int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

void spin_ns(int64_t ns)
{
	/* Reading the clock is what costs an emulator most. */
	for (int64_t end = now_ns() + ns; now_ns() < end;)
		for (volatile int i = 0; i < 100; i++)
			;
}

void nap_ns(int64_t ns)
{
	nanosleep(&(struct timespec){ ns / SECOND, ns % SECOND }, NULL);
}

int join(pid_t pid)
{
	int outcome;

	must(waitpid(pid, &outcome, WUNTRACED));
	return outcome;
}

void stop(pid_t pid)
{
	must(kill(pid, SIGKILL));
	must(waitpid(pid, NULL, 0));
}

long knob(const char *name, long otherwise)
{
	return getenv(name) ? atol(getenv(name)) : otherwise;
}

bool debug_kernel(void)
{
	return !access("/sys/kernel/debug/failslab", F_OK);
}

const char *colouring_lacks(void)
{
	if (knob("UNTESTED_SERIES", 0))
		return "untested_series";
	return access("/sys/kernel/realtime", F_OK) ? "" : "page_colouring";
}

bool has_colouring(void)
{
	return !*colouring_lacks();
}

long read_field(const char *path, const char *label)
{
	int fd = must(open(path, O_RDONLY));
	char text[8192] = "", *found;

	must(read(fd, text, sizeof(text) - 1));
	close(fd);
	found = strstr(text, label);
	if (!found)
		errx(1, "%s has no %s", path, label);
	return strtol(found + strlen(label), NULL, 10);
}

long read_number(const char *path)
{
	return read_field(path, "");
}

int write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	int error = fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;

	close(fd);
	return error;
}
