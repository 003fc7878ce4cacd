/* SPDX-License-Identifier: MIT */
/* Transactional mode: the work either runs with all its memory cached, or does not run. */
#ifndef FT_TRANSACTION_H
#define FT_TRANSACTION_H

#include "core/policy/settings.h"

int ft_transaction_check(void);

/* Before the clock is read: makes the thread's arena. */
int ft_transaction_prepare(const struct fixed_time_interval *interval);

/* As a thread exits: frees its arena. */
void ft_transaction_release(void);

/* -EAGAIN, with no message set, if every attempt aborted. */
int ft_transaction_run(const struct fixed_time_interval *interval, void (*work)(void *), void *arg);

#endif
