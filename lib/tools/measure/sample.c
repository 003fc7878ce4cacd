// SPDX-License-Identifier: MIT
/*
 * The timed part of "fixedtime measure": one run of a command, or one exchange
 * on a socket. All that can be done before or after it is done in Python.
 * Errors are negative errno values.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int64_t to_ns(const struct timespec *time)
{
	return time->tv_sec * 1000000000LL + time->tv_nsec;
}

static int64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return to_ns(&now);
}

static int wait_for_exit(pid_t pid, int timeout_ms)
{
	struct pollfd child = { .fd = pidfd_open(pid, 0), .events = POLLIN };
	int ready, error;

	if (child.fd < 0)
		return -errno;
	ready = poll(&child, 1, timeout_ms);
	error = ready < 0 ? -errno : -ETIMEDOUT;
	close(child.fd);
	return ready > 0 ? 0 : error;
}

/* Runs a command on the file @input with its output discarded, and returns its wait status. */
int ft_sample_command(const char *path, char *const argv[], char *const envp[], const char *input,
		      int timeout_ms, int64_t *ns)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int error, status = 0;
	sigset_t all;
	int64_t start;
	pid_t pid;

	/* Python ignores SIGPIPE, and a session of its own lets a timeout end its children too. */
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	error = -(posix_spawn_file_actions_addopen(&actions, 0, input, O_RDONLY, 0) ?:
			  posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0) ?:
			  posix_spawn_file_actions_adddup2(&actions, 1, 2));
	if (error)
		goto destroy;

	start = now_ns(CLOCK_MONOTONIC);
	error = -posix_spawn(&pid, path, &actions, &attributes, argv, envp);
	if (error)
		goto destroy;
	error = wait_for_exit(pid, timeout_ms);
	*ns = now_ns(CLOCK_MONOTONIC) - start;

	if (error)
		kill(-pid, SIGKILL);
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
destroy:
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error ?: status;
}

/* Asks the kernel to stamp what arrives. Where it cannot, arrivals are timed as they are read. */
void ft_sample_prepare(int fd, int timeout_ms)
{
	struct timeval timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000 };
	int on = 1;

	setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof(on));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

/* Sends @size bytes, if any, noting the time in times[0]. */
int ft_sample_send(int fd, const char *request, size_t size, int64_t times[2])
{
	ssize_t count;

	if (size)
		times[0] = now_ns(CLOCK_REALTIME);
	for (size_t sent = 0; sent < size; sent += count) {
		count = send(fd, request + sent, size - sent, MSG_NOSIGNAL);
		if (count < 0)
			return -errno;
	}
	return 0;
}

/*
 * Sends as above. Then receives once, noting the arrival in times[1], and
 * returns the bytes read.
 *
 * The kernel's stamp leaves our own wake-up out of the time. It is on
 * CLOCK_REALTIME, so a step of that clock makes one outlier.
 */
ssize_t ft_sample_exchange(int fd, const char *request, size_t size, void *reply, size_t capacity,
			   int64_t times[2])
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(struct timespec))];
	} control = { 0 };
	struct iovec buffer = { reply, capacity };
	struct msghdr message = { .msg_iov = &buffer,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	struct timespec stamp;
	ssize_t count = ft_sample_send(fd, request, size, times);

	if (count < 0)
		return count;
	count = recvmsg(fd, &message, 0);
	if (count < 0)
		return -errno;
	times[1] = now_ns(CLOCK_REALTIME);

	if (message.msg_controllen && control.header.cmsg_type == SCM_TIMESTAMPNS) {
		memcpy(&stamp, CMSG_DATA(&control.header), sizeof(stamp));
		times[1] = to_ns(&stamp);
	}
	return count;
}
