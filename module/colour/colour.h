/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Page colouring. Of ft_colour_total colours, the first ft_colour_reserved are
 * withheld from the system. Each of their pages is in one of three states:
 *
 *   held   in the pool, with our reference alone
 *   lent   an anonymous page of a coloured process or region, which we keep pinned
 *   stray  free in the page allocator, or in someone else's hands
 *
 * Emptying and gathering turn strays into held pages, and the watch catches
 * those that are freed later. Faults, remapping and regions lend pages, and the
 * audit checks them.
 *
 * Each file calls only those that are listed above it here. colour.c is on top.
 */
#ifndef FT_COLOUR_H
#define FT_COLOUR_H

#include <linux/mm.h>

#include <fixedtime_colour_abi.h>

#include "domain.h"
#include "fixedtime.h"

#define FT_MAX_COLOURS 256

/**
 * struct ft_owner - the colours of one domain
 * @node: in the list of owners
 * @domain: never changes
 * @borrowers: each process and region that points here holds one. ft_owner_reap()
 *             frees the owner once this is 0 and no page of its colours is lent.
 * @next: the colour to try first, so that pages spread evenly; under the pool's lock
 * @colours: never changes
 */
struct ft_owner {
	struct list_head node;
	struct ft_domain domain;
	atomic_t borrowers;
	unsigned int next;
	DECLARE_BITMAP(colours, FT_MAX_COLOURS);
};

/**
 * struct ft_borrower - a process or a region whose faults get coloured pages
 * @owner: NULL if they do not, for now. Probes read it with preemption off and
 *         take no reference, so whoever replaces it waits for an RCU grace
 *         period before putting the old one.
 * @missed: one of the faults did not get a coloured page
 * @promised: the user has been told that every page is on colour. From then on
 *            @owner never changes.
 */
struct ft_borrower {
	struct ft_owner *owner;
	bool missed, promised;
};

/**
 * struct ft_space - an address space that is or was coloured, or has had a region
 * @node: in the table of spaces, until ft_space_reap() finds that @mm has no user
 * @mm: held with mmgrab(), which keeps a new one from reusing the address
 * @borrower: the colours of its private mappings, other than regions
 * @forking: the fork that makes @mm has not succeeded yet. One that fails leaves
 *           markers and its parent's VMAs in the tree (dup_mmap()), with the lock
 *           free and a user still counted, so nothing may walk @mm meanwhile.
 * @broken: a promise has failed, for good
 * @audited: the address at which the audit goes on
 * @lock: serialises remapping
 * @rcu: frees it
 */
struct ft_space {
	struct hlist_node node;
	struct mm_struct *mm;
	struct ft_borrower borrower;
	bool forking, broken;
	unsigned long audited;
	struct mutex lock; /* see above */
	struct rcu_head rcu;
};

struct ft_pool_count {
	unsigned long held, lent, stray;
};

/* A set of pageblocks, by number. */
struct ft_blocks {
	unsigned long *bits, count;
};

static inline bool ft_blocks_have(const struct ft_blocks *blocks, unsigned long block)
{
	return block < blocks->count && test_bit(block, blocks->bits);
}

/* pool.c. The second count changes only while no probe, worker or owner exists. */
extern unsigned int ft_colour_total, ft_colour_reserved;

static inline unsigned int ft_colour_of(unsigned long pfn)
{
	return pfn & (ft_colour_total - 1);
}

int ft_pool_create(void);
int ft_pool_cover(unsigned long start, unsigned long end, bool ahead);
void ft_pool_destroy(void);
bool ft_pool_is_stray(const struct page *page);
bool ft_pool_add(struct page *page);
struct page *ft_pool_take(struct ft_owner *owner, int node);
bool ft_pool_is_lent_to(unsigned long pfn, const struct ft_owner *owner);
bool ft_pool_is_dead(const struct page *page);
bool ft_pool_end_loan(unsigned long pfn, bool dead_only);
void ft_pool_hint(unsigned long pfn);
struct page *ft_pool_next_hint(unsigned int colour);
struct page *ft_pool_next_lent(unsigned long *pfn);
struct ft_pool_count ft_pool_count(const unsigned long *colours);
bool ft_pool_has_huge_stray(void);

/* gather.c. A search for a freed page that goes deeper than this may sleep. */
#define FT_GATHER_SHALLOW 4
bool ft_gather_can_spare(unsigned long pages);
struct zone *ft_gather_next_zone(struct zone *zone);
void ft_gather_sift(unsigned long pfn, unsigned long count);
void ft_gather_small_blocks(const struct ft_blocks *spared);
void ft_gather_large_blocks(void);
void ft_gather_freed(struct page *page, unsigned int order, unsigned int depth);
void ft_gather_drain_batches(void);

/* empty.c */
int ft_empty_all(void);

/* memory.c */
int ft_memory_start(void);
void ft_memory_stop(void);

/* loan.c */
extern struct kprobe ft_loan_probe;
struct page *ft_loan_make(struct ft_owner *owner, const struct vm_area_struct *vma, int node);
void ft_loan_relieve(void);
void ft_loan_reclaim_hinted(void);
void ft_loan_reclaim_unhinted(bool all);

/* table.c. These three stand for no frame number. */
#define FT_ABSENT (~0UL)
#define FT_ELSEWHERE (~1UL) /* in swap or in migration, or a marker */
#define FT_HUGE (~2UL)
void ft_table_read(struct mm_struct *mm, unsigned long address, unsigned long count,
		   unsigned long *frames);
unsigned long ft_table_skip(struct mm_struct *mm, unsigned long address, unsigned long end);
bool ft_table_trylock(struct mm_struct *mm);

/*
 * owner.c. The lock guards the list of owners and the removal of spaces. It is
 * never held across a user's fault. All but the last two calls need it.
 */
extern struct mutex ft_colour_lock;
extern const struct ft_setting ft_owner_quota_setting;
void ft_owner_reap(bool thoroughly);
bool ft_owner_any(void);
void ft_owner_forget_all(void);
int ft_owner_query(struct fixedtime_colour_query *query);
struct ft_owner *ft_owner_get(void);
void ft_owner_put(struct ft_owner *owner);
void ft_owner_status(struct ft_report *report);

/* space.c */
struct ft_space *ft_space_find(const struct mm_struct *mm);
struct ft_space *ft_space_enter(struct mm_struct *mm, gfp_t flags);
void ft_space_for_each(void (*visit)(struct ft_space *space));
void ft_space_break(struct ft_space *space, const char *cause);
void ft_space_miss(struct ft_space *space, const char *cause);
void ft_space_miss_all(const char *cause);
void ft_space_reap(bool living_too);
void ft_space_status(struct ft_report *report);

/* remap.c. @whose says whose colours a mapping gets, and is called with preemption off. */
bool ft_remap_covers(const struct vm_area_struct *vma);
int ft_remap(struct ft_borrower *borrower,
	     struct ft_borrower *(*whose)(const struct vm_area_struct *vma), unsigned long start,
	     unsigned long end, unsigned long *stuck);

/* region.c. Mapping consumes the reference to @owner. */
struct ft_borrower *ft_region_borrower(const struct vm_area_struct *vma);
int ft_region_map(struct ft_owner *owner, struct fixedtime_colour_region *request);

/*
 * process.c. The caller holds a reference to @owner throughout. Without one the
 * colours could be released, and the space freed, while its lock is still held.
 */
struct ft_borrower *ft_process_borrower(const struct vm_area_struct *vma);
int ft_process_colour(struct ft_owner *owner, unsigned long *stuck);
void ft_process_on_fork(void *data, struct task_struct *parent, struct task_struct *child);

/* fault.c */
bool ft_fault_init(void);
void ft_fault_exit(void);
int ft_fault_start(void);
void ft_fault_stop(void);

/* audit.c */
void ft_audit(void);
void ft_audit_status(struct ft_report *report);

/* watch.c */
bool ft_watch_init(void);
int ft_watch_start(void);
void ft_watch_stop(void);
void ft_watch_status(struct ft_report *report);

#endif
