/* SPDX-License-Identifier: MIT */
/* A python: hook under "until = reply". */
#ifndef FT_PYTHON_REPLY_H
#define FT_PYTHON_REPLY_H

#include "gil.h"

#include <fixedtime.h>

bool ft_call_is_held(const struct fixed_time_interval *interval);

/* Around the function. The second takes what the first has returned. A failure ends the process. */
bool ft_call_hold(struct fixed_time_interval *interval);
void ft_call_leave_held(bool was_inside);

#endif
