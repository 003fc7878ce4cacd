/* SPDX-License-Identifier: MIT */
/* Gets the helper started before any other library's code. */
#ifndef FIXEDTIME_EARLY_H
#define FIXEDTIME_EARLY_H

#include "patch/object.h"

/* main.c: the helper's start. Only the first call does anything. */
void ft_start(int argc, char **argv, char **envp);

/* The helper's own entry in the loader's list. */
struct link_map *ft_early_self(void);

/* The library whose constructors have run ahead of the helper, or NULL. */
const struct link_map *ft_early_rival(void);

/* Starts AddressSanitizer, if the program has it. Call it before anything in libc. */
void ft_early_sanitizer(void);

#endif
