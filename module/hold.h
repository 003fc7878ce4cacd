/* SPDX-License-Identifier: GPL-2.0 */
/* How far into an interval a crash stays hidden; 0 if it does not. */
#ifndef FT_HOLD_H
#define FT_HOLD_H

#include <linux/types.h>

/* ft_features, less the holds while kprobes are switched off. */
u64 ft_hold_features(void);

u64 ft_hold_signal_cap_ns(void);
u64 ft_hold_exit_cap_ns(void);

#endif
