// SPDX-License-Identifier: GPL-2.0
/* Cleanses a core's caches, predictors, TLB and buffers, in a padded time. */
#include <linux/cpuhotplug.h>
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/nodemask.h>
#include <linux/percpu.h>
#include <linux/slab.h>
#include <linux/sort.h>
#include <linux/string.h>
#include <linux/topology.h>

#include <asm/cacheflush.h>
#include <asm/invpcid.h>

#include <sweep/sweep.h>

#include "cleanse.h"
#include "fixedtime.h"
#include "geometry.h"
#include "hook.h"
#include "x86.h"

#define FT_CHUNK_ORDER get_order(FT_SWEEP_CHUNK)
#define FT_LEAF_HYPERVISOR 0x40000000
#define FT_MAX_PAD_US 20000
#define FT_CALIBRATION_RUNS 7

static unsigned int cleanse_pad_us;
FT_SETTING(cleanse_pad_us, 0, FT_MAX_PAD_US, "Length of a cleanse; 0 uses the calibrated one");

static struct ft_cache ft_caches[FT_CACHE_COUNT] __read_mostly;

static struct ft_sweep_size ft_size __read_mostly;

/* The chunks of each node. A node that had no CPU at load has none, and uses the spare node's. */
static char *(*ft_chunks)[FT_SWEEP_MAX_CHUNKS] __read_mostly;
static int ft_spare_node __read_mostly;

static DEFINE_PER_CPU(bool, ft_calibrated);
static unsigned int ft_calibrated_us __read_mostly;
static int ft_cleanse_cpuhp;
static atomic64_t ft_overruns;

static char *const *ft_cleanse_chunks(void)
{
	int node = numa_node_id();

	return ft_chunks[ft_chunks[node][0] ? node : ft_spare_node];
}

/* The sweep is the library's too, and is measured there. The steps after it are the kernel's. */
static void ft_cleanse_unpadded(void)
{
	ft_sweep_core(ft_size, ft_cleanse_chunks());

	if (boot_cpu_has(X86_FEATURE_IBPB))
		native_wrmsr(MSR_IA32_PRED_CMD, PRED_CMD_IBPB, 0);
	ft_x86_fill_return_buffer();
	if (boot_cpu_has(X86_FEATURE_FLUSH_L1D))
		native_wrmsr(MSR_IA32_FLUSH_CMD, L1D_FLUSH, 0);

	if (boot_cpu_has(X86_FEATURE_INVPCID))
		invpcid_flush_all();
	else
		ft_x86_toggle_global_pages();
	ft_x86_clear_buffers();
}

u64 ft_cleanse_pad_ns(void)
{
	return (u64)(READ_ONCE(cleanse_pad_us) ?: READ_ONCE(ft_calibrated_us)) * NSEC_PER_USEC;
}

/* How long the eviction takes tells how much there was to evict, and the next user can time it. */
void ft_cleanse(void)
{
	u64 pad = ft_x86_ns_to_ticks(ft_cleanse_pad_ns()), start = ft_x86_ticks(), steps;

	ft_cleanse_unpadded();
	steps = (ft_x86_ticks() - start) / pad + 1;
	if (steps > 1)
		atomic64_inc(&ft_overruns);
	ft_x86_spin(start, steps * pad);
}

/* The worst case: the sweep's data and code come from memory. */
static u64 ft_cleanse_time_cold(void)
{
	u64 start, ticks;

	for (unsigned int i = 0; i < ft_size.chunks; i++)
		clflush_cache_range(ft_cleanse_chunks()[i], FT_SWEEP_CHUNK);
	clflush_cache_range(ft_x86_near_jumps, ft_sweep_code_size());
	local_irq_disable();
	start = ft_x86_ticks();
	ft_cleanse_unpadded();
	ticks = ft_x86_ticks() - start;
	local_irq_enable();
	return ft_x86_ticks_to_ns(ticks);
}

static int ft_cleanse_compare(const void *a, const void *b)
{
	return (*(const u64 *)a > *(const u64 *)b) - (*(const u64 *)a < *(const u64 *)b);
}

/*
 * Runs on each CPU when it is first online, one CPU at a time. Cores differ in
 * type and in their distance from memory, and the pad must hold the slowest.
 * The median ignores a stall. Half as much again covers write-backs and a slower clock.
 */
static int ft_cleanse_calibrate(unsigned int cpu)
{
	u64 ns[FT_CALIBRATION_RUNS], pad_us;

	if (per_cpu(ft_calibrated, cpu))
		return 0;
	for (int i = 0; i < FT_CALIBRATION_RUNS; i++)
		ns[i] = ft_cleanse_time_cold();
	sort(ns, FT_CALIBRATION_RUNS, sizeof(*ns), ft_cleanse_compare, NULL);
	pad_us = DIV_ROUND_UP(ns[FT_CALIBRATION_RUNS / 2] * 3 / 2, NSEC_PER_USEC);
	pad_us = clamp_t(u64, pad_us, 1, FT_MAX_PAD_US);
	if (pad_us > ft_calibrated_us)
		WRITE_ONCE(ft_calibrated_us, pad_us);
	per_cpu(ft_calibrated, cpu) = true;
	return 0;
}

static void ft_cleanse_exit(void)
{
	if (ft_cleanse_cpuhp > 0)
		cpuhp_remove_state_nocalls(ft_cleanse_cpuhp);
	for (unsigned int node = 0; ft_chunks && node < nr_node_ids; node++)
		for (unsigned int i = 0; i < ft_size.chunks; i++)
			free_pages((unsigned long)ft_chunks[node][i], FT_CHUNK_ORDER);
	kvfree(ft_chunks);
}

/* The L2 is indexed by physical address, so contiguous chunks fill its sets alike. */
static int ft_cleanse_allocate(int node)
{
	const gfp_t flags = GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_ZERO;

	for (unsigned int i = 0; i < ft_size.chunks; i++) {
		struct page *page = alloc_pages_node(node, flags, FT_CHUNK_ORDER);

		if (!page)
			return -ENOMEM;
		ft_chunks[node][i] = page_address(page);
		ft_sweep_mark_pages(ft_chunks[node][i], FT_SWEEP_CHUNK);
	}
	return 0;
}

static int ft_cleanse_start(void)
{
	int node, error;

	ft_chunks = kvcalloc(nr_node_ids, sizeof(*ft_chunks), GFP_KERNEL);
	if (!ft_chunks)
		return -ENOMEM;
	for_each_node_state(node, N_CPU) {
		error = ft_cleanse_allocate(node);
		if (error)
			return error;
		ft_spare_node = node;
	}
	ft_cleanse_cpuhp = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "fixedtime:cleanse",
					     ft_cleanse_calibrate, NULL);
	return min(ft_cleanse_cpuhp, 0);
}

/* QEMU's emulator names itself. Under KVM, the CPU is real and the name is another. */
static bool ft_cleanse_is_emulated(void)
{
	u32 leaves, name[3];

	cpuid(FT_LEAF_HYPERVISOR, &leaves, &name[0], &name[1], &name[2]);
	return boot_cpu_has(X86_FEATURE_HYPERVISOR) && !memcmp(name, "TCGTCGTCGTCG", sizeof(name));
}

static int ft_cleanse_init(void)
{
	int error;

	if (!tsc_khz || boot_cpu_has(X86_FEATURE_XENPV)) {
		pr_err("needs a calibrated TSC, and cannot run in a Xen PV guest\n");
		return -ENODEV;
	}

	ft_geometry_read(ft_caches);
	ft_size = ft_sweep_size_for(ft_caches[FT_L1D].size, ft_caches[FT_L2].size);
	if (!ft_caches[FT_L1D].size || !ft_caches[FT_L2].size ||
	    ft_size.chunks > FT_SWEEP_MAX_CHUNKS || !ft_hook_allowed("cache_geometry")) {
		ft_hook_missing("cache_geometry");
		return 0;
	}

	/* An emulator has no predictors, and would spend ten milliseconds on the jumps. */
	if (ft_cleanse_is_emulated()) {
		ft_size.jump_blocks = 1;
		ft_size.branch_blocks = 1;
	}

	error = ft_cleanse_start();
	if (error)
		ft_cleanse_exit();
	else
		ft_features |= FIXEDTIME_FEATURE_CLEANSE;
	return error;
}

static void ft_cleanse_status(struct ft_report *report)
{
	ft_report_value(report, "cleanse.overruns", atomic64_read(&ft_overruns));
	ft_report_value(report, "cleanse.pad_ns", ft_cleanse_pad_ns());
	ft_report_value(report, "cleanse.l1d_bytes", ft_caches[FT_L1D].size);
	ft_report_value(report, "cleanse.l1i_bytes", ft_caches[FT_L1I].size);
	ft_report_value(report, "cleanse.l2_bytes", ft_caches[FT_L2].size);
	ft_report_value(report, "cleanse.sweep_bytes", ft_size.chunks * FT_SWEEP_CHUNK);
	ft_report_text(report, "cleanse.l1d",
		       boot_cpu_has(X86_FEATURE_FLUSH_L1D) ? "sweep, flush MSR" : "sweep");
	ft_report_text(report, "cleanse.branches",
		       boot_cpu_has(X86_FEATURE_IBPB) ? "slide, IBPB" : "slide");
	ft_report_text(report, "cleanse.tlb",
		       boot_cpu_has(X86_FEATURE_INVPCID) ? "INVPCID" : "CR4.PGE");
	ft_report_text(report, "cleanse.buffers",
		       boot_cpu_has(X86_FEATURE_MD_CLEAR) ? "VERW" : "VERW, without MD_CLEAR");
}

const struct ft_subsystem ft_cleanse_subsystem = {
	.init = ft_cleanse_init,
	.exit = ft_cleanse_exit,
	.status = ft_cleanse_status,
	.settings = (const struct ft_setting *const[]){ &cleanse_pad_us_setting, NULL },
};
