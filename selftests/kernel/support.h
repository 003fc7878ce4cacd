/* SPDX-License-Identifier: MIT */
/* What the kselftests share. A helper that fails ends the test, unless it returns an error. */
#ifndef KSELFTEST_SUPPORT_H
#define KSELFTEST_SUPPORT_H

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fixedtime.h>
#include <fixedtime_abi.h>

#include "tools/admin/admin.h"

#define US 1000LL
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define PAGE FIXEDTIME_PAGE_SIZE
#define KMEMLEAK "/sys/kernel/debug/kmemleak"
#define CGROUPS "/sys/fs/cgroup/"
#define KPROBES "/sys/kernel/debug/kprobes/enabled"
#define RIG "/sys/module/fixedtime_rig/parameters/"

/* Ends the test if a call that sets errno fails. */
#define must(call)                                                      \
	({                                                              \
		__auto_type result_ = (call);                           \
		if ((long)result_ == -1)                                \
			err(1, "%s:%d: %s", __FILE__, __LINE__, #call); \
		result_;                                                \
	})

/* Runs the statements in a child process, which then exits with 0. Gives its ID. */
#define spawn(...)                         \
	({                                 \
		pid_t pid_ = must(fork()); \
		if (!pid_) {               \
			__VA_ARGS__;       \
			_exit(0);          \
		}                          \
		pid_;                      \
	})

/* A thread's attachment, driven by hand as the library would. */
struct link {
	int fd;
	const volatile struct fixedtime_counters *counters;
	volatile struct fixedtime_control *control;
};

int open_device(void);
void *map_page(int fd, off_t offset, int protection);
struct link attach(void);
void detach(struct link *link);
void enter(struct link *link, uint64_t budget_ns);
void leave(struct link *link);

/* These return 0 or a negative errno value. */
int call(int fd, unsigned long command, void *argument);
int call_bare(int fd, unsigned long command);
int load_module(const char *parameters);
int unload_module(void);

struct fixedtime_info info(void);
struct ft_admin *connect_admin(void);
int64_t status(const char *name);
const char *status_text(const char *name);

/* Returns the old value. */
uint64_t change_setting(const char *name, uint64_t value);

struct event {
	char kind[32], interval[FIXEDTIME_NAME_SIZE];
	char fields[256]; /* the names of all entries, each followed by a space */
	uint64_t count, overruns, uid, pid;
};

struct listener {
	struct ft_admin *admin;
	int fd;
};

struct listener listen_for_events(void);
bool next_event(struct listener *listener, int timeout_ms, struct event *event);

/* An interval of the real library that needs the module. */
struct fixed_time_interval *make_interval(const char *name, struct fixed_time_options options);

/* A user that has spent no quota yet. */
uid_t new_user(void);

/* Takes on @uid, in the device's group and with no capability. become(0) undoes it. */
void become(uid_t uid);

/* Moves the caller to a cgroup below the root, with the memory controller. */
void join_cgroup(const char *name);

/* Each makes a root process the first or the second of two: containers, or services of a user. */
void in_a_container(int which);
void in_a_service(int which);

void pin(int cpu);
void run_first(int priority);
void *shared_memory(size_t size);

int64_t now_ns(void);
void spin_ns(int64_t ns);
void nap_ns(int64_t ns);

/* Returns the wait status. */
int join(pid_t pid);
void stop(pid_t pid);

/* A number from the environment. */
long knob(const char *name, long otherwise);

bool debug_kernel(void);

/* What missing_hooks should say: PREEMPT_RT rules colouring out, as does an untested series. */
const char *colouring_lacks(void);
bool has_colouring(void);

long read_number(const char *path);
long read_field(const char *path, const char *label);
int write_text(const char *path, const char *text);

#endif
