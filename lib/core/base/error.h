/* SPDX-License-Identifier: MIT */
/* Messages for failures, made without stdio streams or malloc so that hooks can use them. */
#ifndef FT_ERROR_H
#define FT_ERROR_H

#include "core/private.h"

/* Static TLS is never allocated on first use, which would call malloc inside a hook. */
#define FT_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define FT_ERROR_SIZE 512
#define FT_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

void ft_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets this thread's message and yields -@code. */
#define ft_fail(code, ...) (ft_error_set(__VA_ARGS__), -(code))

/* For the preload helper. Its first call notes what descriptor 2 is, ahead of our constructor. */
bool ft_stderr_is_unchanged(void);

/* strerror() may load a translation, and allocate. */
const char *ft_strerror(int code);

#endif
