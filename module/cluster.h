/* SPDX-License-Identifier: GPL-2.0 */
/* A cluster: the CPUs that share an L2. They are one core's SMT siblings, or several small cores. */
#ifndef FT_CLUSTER_H
#define FT_CLUSTER_H

/* Both work in any context. A CPU stays in its cluster while it is offline. */
unsigned int ft_cluster_first(unsigned int cpu);

/* The CPUs form a ring, so this comes back to @cpu in the end. */
unsigned int ft_cluster_next(unsigned int cpu);

#endif
