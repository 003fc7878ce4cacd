/* SPDX-License-Identifier: MIT */
/* The ways to hide the work's time that are compared. */
#ifndef METHODS_H
#define METHODS_H

#include "interleave.h"

/*
 * @name is a baseline (none, twin, spin, sleep or paper), which pads to
 * @budget_ns, or else a section of the policy, which has its own budget.
 */
struct method method_named(const char *name, const struct subject *subject, double budget_ns);

#endif
