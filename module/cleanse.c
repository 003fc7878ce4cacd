// SPDX-License-Identifier: GPL-2.0
/* Cleanses a core's caches, predictors, TLB and buffers, in a padded time. */
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/sort.h>

#include <asm/cacheflush.h>
#include <asm/invpcid.h>

#include "cleanse.h"
#include "fixedtime.h"
#include "geometry.h"
#include "hook.h"
#include "x86.h"

#define FT_MAX_CHUNKS 256
#define FT_MAX_PAD_US 20000
#define FT_CALIBRATION_RUNS 7

static unsigned int cleanse_pad_us;
FT_SETTING(cleanse_pad_us, 0, FT_MAX_PAD_US, "Length of a cleanse; 0 uses the calibrated one");

static struct ft_cache ft_caches[FT_CACHE_COUNT] __read_mostly;

/*
 * The L2 is indexed by physical address. Each chunk is contiguous and spans
 * whole ways of it, so that reading one fills every set alike.
 */
static void *ft_chunks[FT_MAX_CHUNKS] __read_mostly;
static unsigned int ft_chunk_count __read_mostly, ft_chunk_order __read_mostly;

static unsigned int ft_calibrated_us __read_mostly;
static atomic64_t ft_overruns;

static void ft_cleanse_unpadded(void)
{
	/* Twice the size, here and below, since replacement is only roughly LRU. */
	ft_x86_nop_slide(DIV_ROUND_UP(2 * ft_caches[FT_L1I].size, FT_NOP_BLOCK_SIZE));

	/* IBPB need not touch the direction predictor, so the slide runs as well. */
	ft_x86_branch_slide(false);
	ft_x86_branch_slide(true);
	if (boot_cpu_has(X86_FEATURE_IBPB))
		native_wrmsr(MSR_IA32_PRED_CMD, PRED_CMD_IBPB, 0);
	ft_x86_fill_return_buffer();

	/*
	 * An L2 may let a stream pass and keep the lines that were reused. A
	 * second read of each chunk misses the L1D, and makes ours the reused ones.
	 */
	for (unsigned int i = 0; i < 2 * ft_chunk_count; i++)
		ft_x86_read(ft_chunks[i / 2], PAGE_SIZE << ft_chunk_order, ft_caches[FT_L1D].line);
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
	return (u64)(READ_ONCE(cleanse_pad_us) ?: ft_calibrated_us) * NSEC_PER_USEC;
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

/* The worst case: every chunk comes from memory. */
static u64 ft_cleanse_time_cold(void)
{
	u64 start, ticks;

	for (unsigned int i = 0; i < ft_chunk_count; i++)
		clflush_cache_range(ft_chunks[i], PAGE_SIZE << ft_chunk_order);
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

/* The median ignores a stall. Half as much again covers write-backs and a slower clock. */
static void ft_cleanse_calibrate(void)
{
	u64 ns[FT_CALIBRATION_RUNS], pad_us;

	for (int i = 0; i < FT_CALIBRATION_RUNS; i++)
		ns[i] = ft_cleanse_time_cold();
	sort(ns, FT_CALIBRATION_RUNS, sizeof(*ns), ft_cleanse_compare, NULL);
	pad_us = DIV_ROUND_UP(ns[FT_CALIBRATION_RUNS / 2] * 3 / 2, NSEC_PER_USEC);
	ft_calibrated_us = clamp_t(u64, pad_us, 1, FT_MAX_PAD_US);
}

static void ft_cleanse_exit(void)
{
	while (ft_chunk_count)
		free_pages((unsigned long)ft_chunks[--ft_chunk_count], ft_chunk_order);
}

static int ft_cleanse_allocate(unsigned int count)
{
	while (ft_chunk_count < count) {
		u64 *chunk = (u64 *)__get_free_pages(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_ZERO,
						     ft_chunk_order);

		if (!chunk) {
			ft_cleanse_exit();
			return -ENOMEM;
		}
		/* A hypervisor would merge equal pages, and they would then evict nothing. */
		for (size_t page = 0; page < 1U << ft_chunk_order; page++)
			chunk[page * PAGE_SIZE / sizeof(*chunk)] = ft_x86_ticks() + page;
		ft_chunks[ft_chunk_count++] = chunk;
	}
	return 0;
}

static int ft_cleanse_init(void)
{
	const struct ft_cache *l2 = &ft_caches[FT_L2];
	unsigned int count = 0;
	int error;

	if (!tsc_khz || boot_cpu_has(X86_FEATURE_XENPV)) {
		pr_err("needs a calibrated TSC, and cannot run in a Xen PV guest\n");
		return -ENODEV;
	}

	ft_geometry_read(ft_caches);
	if (ft_caches[FT_L1D].size && ft_caches[FT_L1I].size && l2->size) {
		ft_chunk_order = get_order(max(l2->size / l2->ways, 2 * ft_caches[FT_L1D].size));
		/* An L2 need not include the L1D. */
		count = DIV_ROUND_UP(2 * (l2->size + ft_caches[FT_L1D].size),
				     PAGE_SIZE << ft_chunk_order);
	}
	if (!count || count > FT_MAX_CHUNKS || !ft_hook_allowed("cache_geometry")) {
		ft_hook_missing("cache_geometry");
		return 0;
	}

	error = ft_cleanse_allocate(count);
	if (error)
		return error;
	ft_cleanse_calibrate();
	ft_features |= FIXEDTIME_FEATURE_CLEANSE;
	return 0;
}

static void ft_cleanse_status(struct ft_report *report)
{
	ft_report_value(report, "cleanse.overruns", atomic64_read(&ft_overruns));
	ft_report_value(report, "cleanse.pad_ns", ft_cleanse_pad_ns());
	ft_report_value(report, "cleanse.l1d_bytes", ft_caches[FT_L1D].size);
	ft_report_value(report, "cleanse.l1i_bytes", ft_caches[FT_L1I].size);
	ft_report_value(report, "cleanse.l2_bytes", ft_caches[FT_L2].size);
	ft_report_value(report, "cleanse.sweep_bytes",
			ft_chunk_count * (PAGE_SIZE << ft_chunk_order));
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
