// SPDX-License-Identifier: GPL-2.0
/* For test guests only: a source of interrupts, a CPU frequency driver and a memory leak. */
#include <linux/cpu.h>
#include <linux/cpufreq.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/pm_qos.h>
#include <linux/sched/task_stack.h>
#include <linux/string.h>

#include <asm/apic.h>
#include <asm/nmi.h>

static bool nmi_expected;

static int rig_claim_nmi(unsigned int type, struct pt_regs *regs)
{
	if (!READ_ONCE(nmi_expected))
		return NMI_DONE;
	WRITE_ONCE(nmi_expected, false);
	return NMI_HANDLED;
}

/* Any write to the parameter sends the writer one NMI. */
static int rig_send_nmi(const char *text, const struct kernel_param *parameter)
{
	int cpu = get_cpu();

	WRITE_ONCE(nmi_expected, true);
	apic->send_IPI_mask(cpumask_of(cpu), NMI_VECTOR);
	while (READ_ONCE(nmi_expected))
		cpu_relax();
	put_cpu();
	return 0;
}
module_param_call(nmi, rig_send_nmi, NULL, NULL, 0200);

/* Runs the handler whose name is written, as if its vector had come 1,000 times. */
static int rig_run_vector(const char *text, const struct kernel_param *parameter)
{
	struct kprobe finder = { .symbol_name = text, .flags = KPROBE_FLAG_DISABLED };
	int error = register_kprobe(&finder);
	void *handler = finder.addr;

	if (error)
		return error;
	unregister_kprobe(&finder);
	local_irq_disable();
	for (int i = 0; i < 1000; i++)
		((void (*)(struct pt_regs *))handler)(task_pt_regs(current));
	local_irq_enable();
	return 0;
}
module_param_call(vector, rig_run_vector, NULL, NULL, 0200);

/* The limit that idle governors obey on the reader's CPU; sysfs shows only its own request. */
static int rig_read_latency(char *text, const struct kernel_param *parameter)
{
	struct dev_pm_qos *qos = get_cpu_device(raw_smp_processor_id())->power.qos;

	return sysfs_emit(text, "%d\n", qos ? READ_ONCE(qos->resume_latency.target_value) : -1);
}
module_param_call(resume_latency, NULL, rig_read_latency, NULL, 0444);

/* The control for kmemleak. Several objects, as a stale pointer may hide one. */
static int rig_leak(const char *text, const struct kernel_param *parameter)
{
	for (int i = 0; i < 8; i++)
		if (!kstrdup(text, GFP_KERNEL))
			return -ENOMEM;
	return 0;
}
module_param_call(leak, rig_leak, NULL, NULL, 0200);

static struct cpufreq_frequency_table rig_frequencies[] = {
	{ .frequency = 1000000 },
	{ .frequency = 2000000 },
	{ .frequency = 3000000 },
	{ .frequency = CPUFREQ_TABLE_END },
};

static int rig_init_policy(struct cpufreq_policy *policy)
{
	policy->freq_table = rig_frequencies;
	policy->cur = rig_frequencies[0].frequency;
	return 0;
}

static int rig_set_frequency(struct cpufreq_policy *policy, unsigned int index)
{
	return 0;
}

static struct cpufreq_driver rig_driver = {
	.name = "fixedtime_rig",
	.flags =
		CPUFREQ_ASYNC_NOTIFICATION, /* and none is sent: the kernel would rescale the TSC */
	.init = rig_init_policy,
	.verify = cpufreq_generic_frequency_table_verify,
	.target_index = rig_set_frequency,
};

static int __init rig_init(void)
{
	int error = cpufreq_register_driver(&rig_driver);

	return error ?: register_nmi_handler(NMI_LOCAL, rig_claim_nmi, 0, KBUILD_MODNAME);
}
module_init(rig_init);

MODULE_DESCRIPTION("Test rig for fixedtime");
MODULE_LICENSE("GPL");
