// SPDX-License-Identifier: MIT
/* Messages for failures: kept for the caller, printed as a warning, or fatal. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "os.h"
#include "core/private.h"

#define PREFIX "fixedtime: "

static FT_THREAD_LOCAL char message[FT_ERROR_SIZE];

const char *fixed_time_error(void)
{
	return message;
}

void ft_error_set(const char *format, ...)
{
	char text[FT_ERROR_SIZE]; /* the arguments may quote the old message */
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	memcpy(message, text, sizeof(message));
}

const char *ft_strerror(int code)
{
	const char *text = strerrordesc_np(code);

	return text ? text : "unknown error";
}

/* What descriptor 2 was as the library started. All zero if it was closed. */
static struct stat first_stderr;

static void __attribute__((constructor)) note_stderr(void)
{
	static bool noted;

	if (!noted)
		ft_syscall(SYS_newfstatat, STDERR_FILENO, "", &first_stderr, AT_EMPTY_PATH);
	noted = true;
}

/* A daemon that closes descriptor 2 gets that number back for its next file or socket. */
bool ft_stderr_is_unchanged(void)
{
	struct stat now = { 0 };

	note_stderr();
	return !ft_syscall(SYS_newfstatat, STDERR_FILENO, "", &now, AT_EMPTY_PATH) &&
	       now.st_dev == first_stderr.st_dev && now.st_ino == first_stderr.st_ino;
}

static long open_raw(const char *path, int flags)
{
	return ft_syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

static bool is_unfiltered(void)
{
	long fd = open_raw("/proc/thread-self/status", O_RDONLY);
	char text[2048] = "";

	if (fd >= 0) {
		ft_syscall(SYS_read, fd, text, sizeof(text) - 1);
		ft_syscall(SYS_close, fd);
	}
	return strstr(text, "\nSeccomp:\t0");
}

static void write_with_sigpipe_blocked(const char *text, size_t length)
{
	uint64_t sigpipe = 1ULL << (SIGPIPE - 1), mask = 0, pending = 0;

	ft_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &sigpipe, &mask, sizeof(mask));
	ft_syscall(SYS_rt_sigpending, &pending, sizeof(pending));
	if (ft_syscall(SYS_write, STDERR_FILENO, text, length) == -EPIPE && !(pending & sigpipe))
		ft_syscall(SYS_rt_sigtimedwait, &sigpipe, NULL, &(struct timespec){ 0 },
			   sizeof(sigpipe));
	ft_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

/*
 * A seccomp filter may kill on the calls that block SIGPIPE. But a pipe that is
 * opened for reading too has a reader, and neither raises it nor stalls when full.
 */
static void write_stderr(const char *text, size_t length)
{
	bool is_pipe = S_ISFIFO(first_stderr.st_mode);
	long fd = is_pipe ? open_raw("/proc/thread-self/fd/2", O_RDWR | O_NONBLOCK) : -1;

	if (fd >= 0) {
		ft_syscall(SYS_write, fd, text, length);
		ft_syscall(SYS_close, fd);
	} else if ((is_pipe || S_ISSOCK(first_stderr.st_mode)) && is_unfiltered()) {
		write_with_sigpipe_blocked(text, length);
	} else {
		ft_syscall(SYS_write, STDERR_FILENO, text, length);
	}
}

static void (*_Atomic log_line)(const char *line);

void ft_log_to(void (*log)(const char *line))
{
	log_line = log;
}

void ft_warn(const char *format, ...)
{
	char text[2 * FT_ERROR_SIZE] = PREFIX;
	int saved_errno = errno;
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	vsnprintf(text + strlen(PREFIX), sizeof(text) - strlen(PREFIX), format, arguments);
	va_end(arguments);
	length = strlen(text);
	if (log_line) {
		log_line(text + strlen(PREFIX));
	} else if (ft_stderr_is_unchanged()) {
		text[length] = '\n';
		write_stderr(text, length + 1);
	}
	errno = saved_errno;
}
