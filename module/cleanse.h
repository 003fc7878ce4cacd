/* SPDX-License-Identifier: GPL-2.0 */
/* Overwrites what a thread has left in this core. */
#ifndef FT_CLEANSE_H
#define FT_CLEANSE_H

#include <linux/types.h>

/* Call with interrupts off. Takes ft_cleanse_pad_ns(), or a multiple if the core stalls. */
void ft_cleanse(void);
u64 ft_cleanse_pad_ns(void);

#endif
