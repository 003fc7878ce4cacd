// SPDX-License-Identifier: GPL-2.0
/* Counts each domain's descriptors, and meters what the domain makes each core do. */
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "cluster.h"
#include "fixedtime.h"
#include "quota.h"

#define FT_METER_SAVINGS_NS NSEC_PER_SEC
#define FT_METER_DOMAINS 16

static unsigned int max_descriptors = 4096;
FT_SETTING(max_descriptors, 1, 1 << 20, "Open descriptors, and so threads, for each domain");

struct ft_opener {
	struct hlist_node node;
	struct ft_domain domain;
	unsigned int descriptors;
};

static DEFINE_HASHTABLE(ft_openers, 8);
static DEFINE_MUTEX(ft_descriptors_lock);
static unsigned int ft_descriptors_open;

/*
 * Accounts outlive descriptors, or closing one would cancel a debt. The hooks
 * cannot allocate, so a newcomer takes the place of whoever owes least.
 */
struct ft_account {
	struct ft_domain payer;
	ktime_t paid_until;
};

struct ft_ledger {
	raw_spinlock_t lock; /* a leaf, shared by the cluster */
	struct ft_account accounts[FT_METER_COUNT][FT_METER_DOMAINS];
};

static DEFINE_PER_CPU(struct ft_ledger, ft_ledgers);

static u64 ft_quota_key(struct ft_domain domain)
{
	return __kuid_val(domain.user) ^ domain.cgroup << 32;
}

static struct ft_opener *ft_quota_opener(struct ft_domain domain)
{
	struct ft_opener *opener;

	hash_for_each_possible(ft_openers, opener, node, ft_quota_key(domain))
		if (ft_domain_equal(opener->domain, domain))
			return opener;
	return NULL;
}

int ft_quota_open(struct ft_domain payer)
{
	struct ft_opener *fresh = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT), *opener;
	int error = -EDQUOT;

	if (!fresh)
		return -ENOMEM;
	mutex_lock(&ft_descriptors_lock);
	opener = ft_quota_opener(payer);
	if (!opener) {
		swap(opener, fresh);
		opener->domain = payer;
		hash_add(ft_openers, &opener->node, ft_quota_key(payer));
	}
	if (opener->descriptors < READ_ONCE(max_descriptors)) {
		opener->descriptors++;
		ft_descriptors_open++;
		error = 0;
	}
	mutex_unlock(&ft_descriptors_lock);
	kfree(fresh);
	return error;
}

void ft_quota_close(struct ft_domain payer)
{
	struct ft_opener *opener;

	mutex_lock(&ft_descriptors_lock);
	opener = ft_quota_opener(payer);
	if (!--opener->descriptors) {
		hash_del(&opener->node);
		kfree(opener);
	}
	ft_descriptors_open--;
	mutex_unlock(&ft_descriptors_lock);
}

/* A taint spreads over a cluster, so what it costs on any of those CPUs goes into one ledger. */
static struct ft_ledger *ft_quota_ledger(void)
{
	return per_cpu_ptr(&ft_ledgers, ft_cluster_first(raw_smp_processor_id()));
}

/* The payer's account, or else the one to replace. */
static struct ft_account *ft_quota_account(struct ft_account *accounts, struct ft_domain payer)
{
	struct ft_account *least = accounts;

	for (int i = 0; i < FT_METER_DOMAINS; i++) {
		if (ft_domain_equal(accounts[i].payer, payer))
			return &accounts[i];
		if (accounts[i].paid_until < least->paid_until)
			least = &accounts[i];
	}
	return least;
}

void ft_quota_charge(enum ft_meter meter, struct ft_domain payer, u64 cost_ns)
{
	ktime_t oldest = ktime_get_mono_fast_ns() - FT_METER_SAVINGS_NS;
	struct ft_ledger *ledger = ft_quota_ledger();
	struct ft_account *account;
	unsigned long flags;

	raw_spin_lock_irqsave(&ledger->lock, flags);
	account = ft_quota_account(ledger->accounts[meter], payer);
	if (!ft_domain_equal(account->payer, payer) || account->paid_until < oldest)
		*account = (struct ft_account){ payer, oldest };
	account->paid_until += cost_ns;
	raw_spin_unlock_irqrestore(&ledger->lock, flags);
}

ktime_t ft_quota_paid_at(enum ft_meter meter, struct ft_domain payer)
{
	struct ft_ledger *ledger = ft_quota_ledger();
	struct ft_account account;
	unsigned long flags;

	raw_spin_lock_irqsave(&ledger->lock, flags);
	account = *ft_quota_account(ledger->accounts[meter], payer);
	raw_spin_unlock_irqrestore(&ledger->lock, flags);
	return ft_domain_equal(account.payer, payer) ? account.paid_until : 0;
}

ktime_t ft_quota_due(enum ft_meter meter, struct ft_domain payer)
{
	ktime_t paid_at = ft_quota_paid_at(meter, payer);

	return paid_at > (s64)ktime_get_mono_fast_ns() ? paid_at : 0;
}

static int ft_quota_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		raw_spin_lock_init(&per_cpu(ft_ledgers, cpu).lock);
	return 0;
}

static void ft_quota_status(struct ft_report *report)
{
	ft_report_value(report, "descriptors", READ_ONCE(ft_descriptors_open));
}

const struct ft_subsystem ft_quota_subsystem = {
	.init = ft_quota_init,
	.status = ft_quota_status,
	.settings = (const struct ft_setting *const[]){ &max_descriptors_setting, NULL },
};
