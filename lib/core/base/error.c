// SPDX-License-Identifier: MIT
/* Messages for failures: kept for the caller, printed as a warning, or fatal. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"
#include "core/private.h"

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

static void print(const char *format, va_list arguments)
{
	char text[2 * FT_ERROR_SIZE] = "fixedtime: ";
	size_t length = strlen(text);

	vsnprintf(text + length, sizeof(text) - length, format, arguments);
	length = strlen(text);
	text[length] = '\n';
	/* Raw, since write() is a cancellation point. If it fails, there is nowhere else to say it. */
	syscall(SYS_write, STDERR_FILENO, text, length + 1);
}

void ft_warn(const char *format, ...)
{
	int saved_errno = errno;
	va_list arguments;

	va_start(arguments, format);
	print(format, arguments);
	va_end(arguments);
	errno = saved_errno;
}

void ft_die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print(format, arguments);
	va_end(arguments);
	abort();
}
