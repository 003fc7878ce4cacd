// SPDX-License-Identifier: GPL-2.0
/*
 * Colours pages as they are touched. One probe turns each fault in a coloured
 * private mapping into a write fault, and another swaps the page that the
 * kernel then allocates for one from the pool. The kernel charges, fills and
 * maps that page as it would any other.
 */
#include <linux/kprobes.h>
#include <linux/pkeys.h>
#include <linux/sched/signal.h>

#include "colour.h"
#include "hook.h"

static unsigned int colour_probes = 1024;
module_param(colour_probes, uint, 0444);
MODULE_PARM_DESC(colour_probes, "Coloured faults that can wait for memory at one time");

struct ft_allocation {
	struct vm_area_struct *vma; /* the caller keeps it locked */
	unsigned int order;
};

/* Entry handlers may run as an NMI does, so this takes no lock. */
static struct ft_owner *ft_fault_owner(const struct vm_area_struct *vma)
{
	struct ft_borrower *borrower = vma && vma->vm_mm ? ft_process_borrower(vma) : NULL;

	if (!borrower || READ_ONCE(borrower->missed) || !ft_remap_covers(vma))
		return NULL;
	return READ_ONCE(borrower->owner);
}

/*
 * A read would map the page cache or the zero page, which everyone shares. A
 * write fault in a read-only mapping is what a debugger's breakpoint causes:
 * it makes a private copy, and leaves the protection as it is.
 */
static int ft_fault_force_copy(struct kprobe *probe, struct pt_regs *regs)
{
	struct vm_area_struct *vma = (void *)regs_get_kernel_argument(regs, 0);
	unsigned long *flags = &regs->dx;

	if (*flags & FAULT_FLAG_WRITE || !ft_fault_owner(vma))
		return 0;
	*flags = (*flags & ~FAULT_FLAG_UNSHARE) | FAULT_FLAG_WRITE;
	/* The key allowed the read, as the caller has checked, but it may forbid a write. */
	if (vma_pkey(vma))
		*flags |= FAULT_FLAG_REMOTE;
	return 0;
}

/* Set by the return probe's entry handler for ft_fault_check_caught(), which runs next. */
static DEFINE_PER_CPU(bool, ft_caught);

static int ft_fault_before_allocation(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ft_allocation *allocation = (void *)instance->data;

	allocation->order = regs_get_kernel_argument(regs, 1);
	allocation->vma = (void *)regs_get_kernel_argument(regs, 2);
	__this_cpu_write(ft_caught, true);
	return !ft_fault_owner(allocation->vma);
}

/*
 * A return probe with no instance to spare skips the call, and its count of
 * misses does not say whose call that was. So this plain probe shares its
 * address. The kernel runs the two in a row with preemption off, the one that
 * was registered last going first (add_new_kprobe() in kernel/kprobes.c).
 */
static int ft_fault_check_caught(struct kprobe *probe, struct pt_regs *regs)
{
	struct vm_area_struct *vma = (void *)regs_get_kernel_argument(regs, 2);
	const char *cause = "a probe was missed; raise colour_probes";
	struct ft_borrower *region;
	struct ft_space *space;

	if (__this_cpu_xchg(ft_caught, false) || !ft_fault_owner(vma))
		return 0;
	region = ft_region_borrower(vma);
	space = ft_space_find(vma->vm_mm);
	/* Until its promise, a region is about to be remapped, which mends this. */
	if (space && !region)
		ft_space_miss(space, cause);
	else if (space && READ_ONCE(region->promised))
		ft_space_break(space, cause);
	return 0;
}

/* Failing the allocation would only repeat the fault, so the ordinary page goes through. */
static void ft_fault_pool_empty(const struct vm_area_struct *vma)
{
	struct ft_borrower *region = ft_region_borrower(vma);

	if (!region)
		ft_space_miss(ft_space_find(vma->vm_mm), "its domain's colours have no free page");
	else if (!READ_ONCE(region->promised))
		WRITE_ONCE(region->missed, true);
	else if (vma->vm_mm == current->mm)
		force_sig(SIGBUS);
}

static int ft_fault_after_allocation(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ft_allocation *allocation = (void *)instance->data;
	struct folio *ordinary = (void *)regs_return_value(regs);
	struct ft_owner *owner = ft_fault_owner(allocation->vma);
	struct page *page = NULL;

	if (!ordinary || !owner)
		return 0;
	/* Whoever asks for a large folio falls back to single pages. */
	if (!allocation->order) {
		page = ft_loan_make(owner, allocation->vma, folio_nid(ordinary));
		if (!page) {
			ft_fault_pool_empty(allocation->vma);
			return 0;
		}
	}
	folio_put(ordinary);
	regs_set_return_value(regs, (unsigned long)page);
	return 0;
}

static struct kprobe ft_caught_probe = {
	.symbol_name = FT_VMA_ALLOC_FOLIO,
	.pre_handler = ft_fault_check_caught,
	.flags = KPROBE_FLAG_DISABLED,
};

static struct kprobe ft_fault_probe = {
	.symbol_name = "handle_mm_fault",
	.pre_handler = ft_fault_force_copy,
	.flags = KPROBE_FLAG_DISABLED,
};

static struct kretprobe ft_allocation_probe = {
	.kp = { .symbol_name = FT_VMA_ALLOC_FOLIO, .flags = KPROBE_FLAG_DISABLED },
	.entry_handler = ft_fault_before_allocation,
	.handler = ft_fault_after_allocation,
	.data_size = sizeof(struct ft_allocation),
};

/*
 * The return probe is last: it registers differently, and must run first. It is
 * also enabled last and disabled first, so that no CPU is left with ft_caught set.
 */
static struct kprobe *ft_probes[] = { &ft_loan_probe, &ft_fault_probe, &ft_caught_probe,
				      &ft_allocation_probe.kp };

#define FT_PLAIN_PROBES (ARRAY_SIZE(ft_probes) - 1)

int ft_fault_start(void)
{
	int error = 0;

	for (size_t i = 0; i < ARRAY_SIZE(ft_probes) && !error; i++)
		error = enable_kprobe(ft_probes[i]);
	if (error)
		ft_fault_stop();
	return error;
}

void ft_fault_stop(void)
{
	for (size_t i = ARRAY_SIZE(ft_probes); i--;)
		disable_kprobe(ft_probes[i]);
}

bool ft_fault_init(void)
{
	size_t ready = 0;

	while (ready < FT_PLAIN_PROBES && ft_hook_kprobe(ft_probes[ready]))
		ready++;
	if (ready == FT_PLAIN_PROBES) {
		ft_allocation_probe.maxactive = min(colour_probes, 65536U);
		if (ft_hook_allowed("vma_alloc_folio") && !register_kretprobe(&ft_allocation_probe))
			return true;
		ft_hook_missing("vma_alloc_folio");
	}
	unregister_kprobes(ft_probes, ready);
	return false;
}

void ft_fault_exit(void)
{
	unregister_kretprobe(&ft_allocation_probe);
	unregister_kprobes(ft_probes, FT_PLAIN_PROBES);
}
