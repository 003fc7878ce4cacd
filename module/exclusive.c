// SPDX-License-Identifier: GPL-2.0
/* Holds a CPU's idle state and frequency for the thread that is pinned to it. */
#include <linux/cpu.h>
#include <linux/cpufreq.h>
#include <linux/pm_qos.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/topology.h>

#include "event.h"

static unsigned int exclusive_khz;
FT_SETTING(exclusive_khz, 0, 10000000, "Frequency of an exclusive CPU; 0 is its allowed maximum");

struct ft_exclusive {
	struct dev_pm_qos_request latency;
	struct cpufreq_policy *policy; /* the reference keeps the two below alive */
	struct freq_qos_request floor, ceiling;
};

static atomic_t ft_exclusive_threads;
static int ft_exclusive_cpuhp;

/*
 * Core scheduling does not make up for a sibling: the two CPUs switch tasks a
 * moment apart, so another domain's code can run beside the thread
 * (Documentation/admin-guide/hw-vuln/core-scheduling.rst).
 */
static bool ft_exclusive_has_sibling(int cpu)
{
	return cpumask_weight(topology_sibling_cpumask(cpu)) > 1;
}

/* Runs on a CPU that is coming online, before the scheduler gives it any user's task. */
static int ft_exclusive_on_online(unsigned int cpu)
{
	struct ft_thread *thread;
	int bucket;

	rcu_read_lock();
	ft_thread_for_each(bucket, thread) {
		int held = READ_ONCE(thread->exclusive_cpu);

		if (held >= 0 && ft_exclusive_has_sibling(held))
			ft_event_break(thread);
	}
	rcu_read_unlock();
	return 0;
}

static void ft_exclusive_free(struct ft_exclusive *held)
{
	if (freq_qos_request_active(&held->ceiling))
		freq_qos_remove_request(&held->ceiling);
	if (freq_qos_request_active(&held->floor))
		freq_qos_remove_request(&held->floor);
	if (held->policy)
		cpufreq_cpu_put(held->policy);
	if (dev_pm_qos_request_active(&held->latency))
		dev_pm_qos_remove_request(&held->latency);
	kfree(held);
}

/* The administrator picks the frequency, as other CPUs may share it. */
static int ft_exclusive_hold_frequency(struct ft_exclusive *held, int cpu)
{
	struct freq_constraints *constraints;
	int khz, error;

	held->policy = cpufreq_cpu_get(cpu);
	if (!held->policy)
		return 0;
	constraints = &held->policy->constraints;
	khz = READ_ONCE(exclusive_khz) ?: READ_ONCE(held->policy->max);
	error = freq_qos_add_request(constraints, &held->floor, FREQ_QOS_MIN, khz);
	if (error < 0)
		return error;
	return freq_qos_add_request(constraints, &held->ceiling, FREQ_QOS_MAX, khz);
}

static int ft_exclusive_take(struct ft_thread *thread, struct fixedtime_exclusive *request)
{
	int cpu = raw_smp_processor_id(), error;
	struct ft_exclusive *held;

	/* Whoever may take a core with real-time priority may also keep it awake. */
	if (!rlimit(RLIMIT_RTPRIO) && !capable(CAP_SYS_NICE))
		return -EACCES;
	if (!cpumask_equal(current->cpus_ptr, cpumask_of(cpu)))
		return -EINVAL;
	if (ft_exclusive_has_sibling(cpu))
		return -EXDEV;
	if (thread->exclusive)
		return -EBUSY;

	held = kzalloc(sizeof(*held), GFP_KERNEL_ACCOUNT);
	if (!held)
		return -ENOMEM;
	error = dev_pm_qos_add_request(get_cpu_device(cpu), &held->latency,
				       DEV_PM_QOS_RESUME_LATENCY, 0);
	if (error >= 0)
		error = ft_exclusive_hold_frequency(held, cpu);
	if (error < 0) {
		ft_exclusive_free(held);
		return error;
	}

	thread->exclusive = held;
	atomic_inc(&ft_exclusive_threads);
	/* Until this store is seen, the hooks miss a move, and a sibling that comes online. */
	smp_store_mb(thread->exclusive_cpu, cpu);
	if (raw_smp_processor_id() != cpu || ft_exclusive_has_sibling(cpu))
		ft_event_break(thread);

	request->cpu = cpu;
	request->held = dev_pm_qos_request_active(&held->latency) ? FIXEDTIME_HELD_IDLE : 0;
	request->held |= held->policy ? FIXEDTIME_HELD_FREQUENCY : 0;
	return 0;
}

static void ft_exclusive_release(struct ft_thread *thread)
{
	if (!thread->exclusive)
		return;
	WRITE_ONCE(thread->exclusive_cpu, -1);
	ft_exclusive_free(thread->exclusive);
	thread->exclusive = NULL;
	atomic_dec(&ft_exclusive_threads);
}

/* Only the attached thread gets past the check, so nothing here needs a lock. */
static int ft_exclusive_ioctl(struct ft_thread *thread, unsigned int command, void __user *argument)
{
	struct fixedtime_exclusive request;
	int error;

	if (command != FIXEDTIME_IOC_EXCLUSIVE)
		return -ENOIOCTLCMD;
	error = ft_request_read(&request, sizeof(request), sizeof(request),
				FIXEDTIME_EXCLUSIVE_RELEASE, argument);
	if (!error)
		error = ft_thread_check_caller(thread);
	if (error)
		return error;

	if (request.flags & FIXEDTIME_EXCLUSIVE_RELEASE) {
		ft_exclusive_release(thread);
		return 0;
	}
	error = ft_exclusive_take(thread, &request);
	if (error)
		return error;
	error = ft_request_reply(argument, &request, sizeof(request));
	if (error)
		ft_exclusive_release(thread);
	return error;
}

static int ft_exclusive_init(void)
{
	ft_exclusive_cpuhp = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "fixedtime:online",
						       ft_exclusive_on_online, NULL);
	if (ft_exclusive_cpuhp < 0)
		return ft_exclusive_cpuhp;
	ft_features |= FIXEDTIME_FEATURE_EXCLUSIVE;
	return 0;
}

static void ft_exclusive_exit(void)
{
	cpuhp_remove_state_nocalls(ft_exclusive_cpuhp);
}

static void ft_exclusive_status(struct ft_report *report)
{
	ft_report_value(report, "exclusive_threads", atomic_read(&ft_exclusive_threads));
}

const struct ft_subsystem ft_exclusive_subsystem = {
	.init = ft_exclusive_init,
	.exit = ft_exclusive_exit,
	.ioctl = ft_exclusive_ioctl,
	.release = ft_exclusive_release,
	.status = ft_exclusive_status,
	.settings = (const struct ft_setting *const[]){ &exclusive_khz_setting, NULL },
};
