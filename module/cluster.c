// SPDX-License-Identifier: GPL-2.0
/* Finds the CPUs that share an L2. Linux 6.1 knows them, but does not export that. */
#include <linux/cpu.h>
#include <linux/log2.h>
#include <linux/smp.h>
#include <linux/topology.h>

#include "cluster.h"
#include "fixedtime.h"
#include "geometry.h"

/**
 * struct ft_member - a CPU's place in its cluster
 * @joined: it has been online since the module was loaded
 * @l2: the lowest APIC ID that its L2 can serve
 * @first: the CPU that began the cluster
 * @next: in the ring. Hooks follow it with no lock, as a ring only grows.
 */
struct ft_member {
	bool joined;
	unsigned int l2, first, next;
};

static DEFINE_PER_CPU(struct ft_member, ft_members);
static int ft_cluster_cpuhp;

unsigned int ft_cluster_first(unsigned int cpu)
{
	return READ_ONCE(per_cpu(ft_members, cpu).first);
}

unsigned int ft_cluster_next(unsigned int cpu)
{
	/* Pairs with ft_cluster_join(). */
	return smp_load_acquire(&per_cpu(ft_members, cpu).next);
}

/* Runs on one CPU at a time, and on one that comes online before it gets any user's task. */
static int ft_cluster_join(unsigned int cpu)
{
	struct ft_member *self = per_cpu_ptr(&ft_members, cpu);
	unsigned int other;

	if (self->joined)
		return 0;
	self->l2 = round_down(cpu_physical_id(cpu), roundup_pow_of_two(ft_geometry_l2_sharers()));
	for_each_possible_cpu(other) {
		struct ft_member *member = per_cpu_ptr(&ft_members, other);

		if (!member->joined || (member->l2 != self->l2 &&
					!cpumask_test_cpu(other, topology_sibling_cpumask(cpu))))
			continue;
		WRITE_ONCE(self->first, member->first);
		WRITE_ONCE(self->next, member->next);
		/* Whoever arrives here through the ring must find the way on. */
		smp_store_release(&member->next, cpu);
		break;
	}
	self->joined = true;
	return 0;
}

static int ft_cluster_init(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(ft_members, cpu) = (struct ft_member){ .first = cpu, .next = cpu };
	ft_cluster_cpuhp =
		cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "fixedtime:cluster", ft_cluster_join, NULL);
	return min(ft_cluster_cpuhp, 0);
}

static void ft_cluster_exit(void)
{
	cpuhp_remove_state_nocalls(ft_cluster_cpuhp);
}

static void ft_cluster_status(struct ft_report *report)
{
	unsigned int cpu, clusters = 0;

	for_each_possible_cpu(cpu)
		clusters +=
			READ_ONCE(per_cpu(ft_members, cpu).joined) && ft_cluster_first(cpu) == cpu;
	ft_report_value(report, "cleanse.clusters", clusters);
}

const struct ft_subsystem ft_cluster_subsystem = {
	.init = ft_cluster_init,
	.exit = ft_cluster_exit,
	.status = ft_cluster_status,
};
