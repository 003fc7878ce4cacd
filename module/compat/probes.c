// SPDX-License-Identifier: GPL-2.0
/*
 * Kbuild compiles this once for each FT_PROBE_name, and defines FT_HAVE_name
 * where that succeeds. A version number would miss a distribution's backports.
 */
#include <linux/mm.h>

#ifdef FT_PROBE_cpuid_api
#include <asm/cpuid/api.h>
#endif

#ifdef FT_PROBE_reclaim_names_memcg
#include <trace/events/vmscan.h>

static inline void ft_probe_reclaim(void)
{
	trace_mm_vmscan_memcg_reclaim_begin(0, 0, NULL);
}
#endif

static inline void ft_probe(struct vm_area_struct *vma)
{
#ifdef FT_PROBE_vm_flags_set
	vm_flags_set(vma, 0);
#endif
#ifdef FT_PROBE_mm_flags_set
	mm_flags_set(0, vma->vm_mm);
#endif
}
