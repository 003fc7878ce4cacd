/* SPDX-License-Identifier: MIT */
/* The ways to hide the work's time that are compared. */
#ifndef METHODS_H
#define METHODS_H

#include "interleave.h"

/*
 * @name is a baseline (none, twin, spin, sleep or paper), which pads to
 * @budget_ns; a section of the policy, which has its own budget; or FOLDER:POLICY,
 * which a process of its own runs with the libraries in FOLDER.
 */
struct method method_named(const char *name, const struct subject *subject, double budget_ns);

/* That process's method. Its policy has one section, "fixedtime". */
struct method method_of_peer(const struct subject *subject);

#endif
