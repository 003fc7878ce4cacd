/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the supported kernels. Older ones get the newer names. */
#ifndef FT_COMPAT_H
#define FT_COMPAT_H

#include <linux/mm.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0) || !defined(CONFIG_X86_64)
#error "fixedtime needs Linux 6.1 or later on x86-64"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 16, 0)
#include <asm/cpuid/api.h>
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 8, 0)
#define generic_error_remove_folio(mapping, folio) \
	generic_error_remove_page(mapping, &(folio)->page)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define FT_VMA_ALLOC_FOLIO "vma_alloc_folio"
#else
#define FT_VMA_ALLOC_FOLIO "vma_alloc_folio_noprof"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 17, 0)
#define ACR_FLAGS_NONE MIGRATE_MOVABLE
#endif

#ifndef FOLIO_MAPPING_FLAGS
#define FOLIO_MAPPING_FLAGS PAGE_MAPPING_FLAGS
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 3, 0)
#define vma_start_anon_pgoff(vma) ((vma)->vm_pgoff)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 18, 0)
#define MMF_DISABLE_THP_COMPLETELY MMF_DISABLE_THP
#define mm_flags_set(flag, mm) set_bit(flag, &(mm)->flags)
#endif

#endif
