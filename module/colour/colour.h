/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Page colouring. Of ft_colour_total colours, the first ft_colour_reserved are
 * withheld from the system. Each of their pages is in one of three states:
 *
 *   held   in the pool, with our reference alone
 *   lent   an anonymous page of a coloured process. We keep a reference, which
 *          stops compaction, KSM and khugepaged from moving it off its colour.
 *   stray  free in the page allocator, or in someone else's hands
 *
 * Gathering and eviction turn strays into held pages, and the watch keeps them
 * at it. Faults, remapping and regions lend pages.
 */
#ifndef FT_COLOUR_H
#define FT_COLOUR_H

#include <linux/mm.h>
#include <linux/uidgid.h>

#include <fixedtime_colour_abi.h>

#include "fixedtime.h"

#define FT_MAX_COLOURS 256

/* The second changes only while no probe, worker or owner exists. */
extern unsigned int ft_colour_total, ft_colour_reserved;

/* Serialises reserving, releasing and the list of owners. Never held across a user's fault. */
extern struct mutex ft_colour_lock;

/**
 * struct ft_owner - the colours of one user
 * @node: in the list of owners
 * @user: as ft_quota_payer() names it
 * @borrowers: the colours are free again once this is 0 and no page of theirs is lent
 * @next: the colour to try first, so that pages spread evenly; under the pool's lock
 * @colours: never changes
 */
struct ft_owner {
	struct list_head node;
	kuid_t user;
	atomic_t borrowers;
	unsigned int next;
	DECLARE_BITMAP(colours, FT_MAX_COLOURS);
};

/**
 * struct ft_borrower - a process or a region whose faults get coloured pages
 * @owner: NULL if they do not, for now. Probes read it with preemption off.
 * @missed: one of them did not get one
 * @promised: the user has been told that every page is on colour
 */
struct ft_borrower {
	struct ft_owner *owner;
	bool missed, promised;
};

struct ft_pool_count {
	unsigned long held, lent, stray;
};

static inline unsigned int ft_colour_of(unsigned long pfn)
{
	return pfn & (ft_colour_total - 1);
}

/* pool.c. Only creating and destroying may sleep. */
int ft_pool_create(void);
void ft_pool_destroy(void);
bool ft_pool_is_stray(const struct page *page);
bool ft_pool_add(struct page *page);
struct page *ft_pool_lend(struct ft_owner *owner);
bool ft_pool_is_lent_to(unsigned long pfn, const struct ft_owner *owner);
void ft_pool_disown(unsigned long pfn);
bool ft_pool_reclaim(unsigned long *cursor);
struct page *ft_pool_next_stray(unsigned long *pfn);
struct ft_pool_count ft_pool_count(const unsigned long *colours);

/* gather.c */
bool ft_gather_can_spare(unsigned long pages);
int ft_gather_all(void);
void ft_gather_large_blocks(void);
void ft_gather_freed(struct page *page, unsigned int order, unsigned int depth);

/* table.c. These three stand for no frame number. */
#define FT_ABSENT (~0UL)
#define FT_ELSEWHERE (~1UL) /* in swap or in migration, or a marker */
#define FT_HUGE (~2UL)
void ft_table_read(struct mm_struct *mm, unsigned long address, unsigned long count,
		   unsigned long *frames);

/*
 * Locks another process's address space, of which the caller has only an
 * mmgrab(). exit_mmap() runs once there is no user, and takes this lock for
 * writing before it frees a VMA, a page table or an anon_vma.
 */
static inline bool ft_table_trylock(struct mm_struct *mm)
{
	if (!mmap_read_trylock(mm))
		return false;
	if (atomic_read(&mm->mm_users))
		return true;
	mmap_read_unlock(mm);
	return false;
}

/* rmap.c */
struct mm_struct *ft_rmap_find(struct folio *folio, unsigned long *address);

/* evict.c */
extern struct kprobe ft_evict_probe;
void ft_evict(struct page *page);
void ft_evict_drain_batches(void);

/* watch.c */
bool ft_watch_init(void);
int ft_watch_start(void);
void ft_watch_stop(void);
void ft_watch_hurry(void);
bool ft_watch_sees_huge_pool(void);
void ft_watch_status(struct ft_report *report);

/* owner.c. The first three need ft_colour_lock. */
void ft_owner_reap(void);
bool ft_owner_any(void);
void ft_owner_forget_all(void);
int ft_owner_query(struct fixedtime_colour_query *query);
struct ft_owner *ft_owner_get(void);
void ft_owner_put(struct ft_owner *owner);
void ft_owner_status(struct ft_report *report);
extern const struct ft_setting ft_owner_quota_setting;

/* process.c */
struct ft_borrower *ft_process_borrower(const struct mm_struct *mm);
int ft_process_colour(unsigned long *stuck);
void ft_process_on_fork(void *data, struct task_struct *parent, struct task_struct *child);
void ft_process_fail(const struct mm_struct *mm, const char *cause);
void ft_process_reap(bool living_too);
void ft_process_status(struct ft_report *report);

/* fault.c */
bool ft_fault_init(void);
void ft_fault_exit(void);
int ft_fault_start(void);
void ft_fault_stop(void);
void ft_fault_check_missed(void);
bool ft_fault_is_armed(void);

/* remap.c */
bool ft_remap_covers(const struct vm_area_struct *vma);
int ft_remap(struct ft_borrower *borrower, unsigned long start, unsigned long end,
	     unsigned long *stuck);

/* region.c */
struct ft_borrower *ft_region_borrower(const struct vm_area_struct *vma);
int ft_region_map(struct fixedtime_colour_region *request);

/* Whose colours a fault in @vma should get, or NULL. Call with preemption off. */
static inline struct ft_borrower *ft_colour_borrower(const struct vm_area_struct *vma)
{
	return ft_region_borrower(vma) ?: ft_process_borrower(vma->vm_mm);
}

#endif
