/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between kernels. Older ones get the newer names. The
 * preprocessor can see a macro, and probes.c looks for the rest.
 */
#ifndef FT_COMPAT_H
#define FT_COMPAT_H

#include <linux/mm.h>
#include <linux/rmap.h>
#include <linux/sched.h>
#include <linux/sched/coredump.h>

#include "probed.h"

#ifdef FT_HAVE_cpuid_api
#include <asm/cpuid/api.h>
#endif

#ifndef FT_HAVE_vm_flags_set
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#ifndef FT_HAVE_mm_flags_set
#define mm_flags_set(flag, mm) set_bit(flag, &(mm)->flags)
#endif

#ifndef MMF_DISABLE_THP_COMPLETELY
#define MMF_DISABLE_THP_COMPLETELY MMF_DISABLE_THP
#endif

#ifndef ACR_FLAGS_NONE
#define ACR_FLAGS_NONE MIGRATE_MOVABLE
#endif

/* Those of the tracepoint mm_vmscan_memcg_reclaim_begin. */
#ifdef FT_HAVE_reclaim_names_memcg
#define FT_RECLAIM_PARAMETERS gfp_t flags, int order, struct mem_cgroup *memcg
#else
#define FT_RECLAIM_PARAMETERS int order, gfp_t flags
#endif

#ifdef vma_alloc_folio
#define FT_VMA_ALLOC_FOLIO "vma_alloc_folio_noprof"
#else
#define FT_VMA_ALLOC_FOLIO "vma_alloc_folio"
#endif

/* One takes the folio first and the other the page, which is the same for a small folio. */
#ifdef folio_remove_rmap_pte
#define FT_REMOVE_RMAP "folio_remove_rmap_ptes"
#else
#define FT_REMOVE_RMAP "page_remove_rmap"
#endif

#endif
