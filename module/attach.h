/* SPDX-License-Identifier: GPL-2.0 */
/* The end of a descriptor's attachment. */
#ifndef FT_ATTACH_H
#define FT_ATTACH_H

struct ft_thread;

/* For the descriptor's release. Any task may be running it. */
void ft_attach_end(struct ft_thread *thread);

#endif
