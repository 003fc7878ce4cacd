// SPDX-License-Identifier: GPL-2.0
/* Gives each reserved colour to one domain at a time. */
#include <linux/slab.h>

#include "colour.h"

static unsigned int colours_per_user = 4;
module_param(colours_per_user, uint, 0444);
MODULE_PARM_DESC(colours_per_user, "Reserved cache colours that one domain gets");

const struct ft_setting ft_owner_quota_setting = {
	.name = "colours_per_user",
	.help = "Reserved cache colours that one domain gets",
	.value = &colours_per_user,
	.min = 1,
	.max = FT_MAX_COLOURS / 2,
};

DEFINE_MUTEX(ft_colour_lock);
static LIST_HEAD(ft_owners);
static DECLARE_BITMAP(ft_owned, FT_MAX_COLOURS);

static void ft_owner_free(struct ft_owner *owner)
{
	bitmap_andnot(ft_owned, ft_owned, owner->colours, FT_MAX_COLOURS);
	list_del(&owner->node);
	kfree(owner);
}

/* Returns whether a domain that has left still has pages out. */
static bool ft_owner_collect(void)
{
	struct ft_owner *owner, *next;
	bool waiting = false;

	list_for_each_entry_safe(owner, next, &ft_owners, node) {
		if (atomic_read_acquire(&owner->borrowers))
			continue;
		if (ft_pool_count(owner->colours).lent)
			waiting = true;
		else
			ft_owner_free(owner);
	}
	return waiting;
}

/*
 * Takes back dead pages, and the colours of domains that have left. It looks at
 * every lent page only if asked to work @thoroughly, and such a domain still has some.
 */
void ft_owner_reap(bool thoroughly)
{
	lockdep_assert_held(&ft_colour_lock);
	if (!ft_owner_any())
		return;
	ft_loan_reclaim_hinted();
	if (!thoroughly)
		ft_loan_reclaim_unhinted(false);
	if (!ft_owner_collect())
		return;
	ft_gather_drain_batches();
	ft_loan_reclaim_hinted();
	if (ft_owner_collect() && thoroughly) {
		ft_loan_reclaim_unhinted(true);
		ft_owner_collect();
	}
}

bool ft_owner_any(void)
{
	return !list_empty(&ft_owners);
}

void ft_owner_forget_all(void)
{
	while (ft_owner_any())
		ft_owner_free(list_first_entry(&ft_owners, struct ft_owner, node));
}

static struct ft_owner *ft_owner_find(struct ft_domain domain)
{
	struct ft_owner *owner;

	list_for_each_entry(owner, &ft_owners, node)
		if (ft_domain_equal(owner->domain, domain))
			return owner;
	return NULL;
}

/* The colours that @domain has, or else would get. */
static int ft_owner_choose(struct ft_domain domain, unsigned long *colours)
{
	unsigned int wanted = READ_ONCE(colours_per_user);
	struct ft_owner *owner;

	owner = ft_owner_find(domain);
	if (owner) {
		bitmap_copy(colours, owner->colours, FT_MAX_COLOURS);
		return 0;
	}
	bitmap_zero(colours, FT_MAX_COLOURS);
	for (unsigned int colour = 0; colour < ft_colour_reserved && wanted; colour++) {
		if (!test_bit(colour, ft_owned)) {
			__set_bit(colour, colours);
			wanted--;
		}
	}
	return bitmap_empty(colours, FT_MAX_COLOURS) ? -EUSERS : 0;
}

int ft_owner_query(struct fixedtime_colour_query *query)
{
	DECLARE_BITMAP(colours, FT_MAX_COLOURS);
	int error = ft_owner_choose(ft_domain_of(current), colours);

	if (!error) {
		query->total = ft_colour_total;
		query->colours = bitmap_weight(colours, FT_MAX_COLOURS);
		query->free_pages = ft_pool_count(colours).held;
	}
	return error;
}

/* The caller's domain's colours. They stay its own until ft_owner_put(). */
struct ft_owner *ft_owner_get(void)
{
	struct ft_domain domain = ft_domain_of(current);
	DECLARE_BITMAP(colours, FT_MAX_COLOURS);
	int error = ft_owner_choose(domain, colours);
	struct ft_owner *owner;

	if (error)
		return ERR_PTR(error);
	owner = ft_owner_find(domain);
	if (!owner) {
		owner = kzalloc(sizeof(*owner), GFP_KERNEL);
		if (!owner)
			return ERR_PTR(-ENOMEM);
		owner->domain = domain;
		bitmap_copy(owner->colours, colours, FT_MAX_COLOURS);
		bitmap_or(ft_owned, ft_owned, colours, FT_MAX_COLOURS);
		list_add(&owner->node, &ft_owners);
	}
	atomic_inc(&owner->borrowers);
	return owner;
}

void ft_owner_put(struct ft_owner *owner)
{
	if (owner)
		atomic_dec_return_release(&owner->borrowers);
}

void ft_owner_status(struct ft_report *report)
{
	DECLARE_BITMAP(owned, FT_MAX_COLOURS);

	/* A torn copy is better than waiting for a reservation to end. */
	bitmap_copy(owned, ft_owned, FT_MAX_COLOURS);
	ft_report_bits(report, "colours.owned", owned, FT_MAX_COLOURS);
}
