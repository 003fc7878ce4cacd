/* SPDX-License-Identifier: MIT */
/* Transactional mode: the work either runs with all its memory cached, or does not run. */
#ifndef FT_TRANSACTION_H
#define FT_TRANSACTION_H

int ft_transaction_check(void);

/* As a thread exits: frees its arena. */
void ft_transaction_release(void);

#endif
