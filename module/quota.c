// SPDX-License-Identifier: GPL-2.0
/* Counts each user's descriptors, and meters what the user makes each core do. */
#include <linux/cred.h>
#include <linux/timekeeping.h>
#include <linux/user_namespace.h>
#include <linux/xarray.h>

#include "fixedtime.h"
#include "quota.h"

#define FT_METER_SAVINGS_NS NSEC_PER_SEC
#define FT_METER_USERS 16

static unsigned int max_descriptors = 4096;
FT_SETTING(max_descriptors, 1, 1 << 20, "Open descriptors, and so threads, for each user");

/* From user ID to a count. */
static DEFINE_XARRAY_FLAGS(ft_descriptors, XA_FLAGS_ACCOUNT);
static DEFINE_MUTEX(ft_descriptors_lock);
static unsigned int ft_descriptors_open;

/*
 * Accounts outlive descriptors, or closing one would cancel a debt. The hooks
 * cannot allocate, so a newcomer takes the place of whoever owes least.
 */
struct ft_account {
	kuid_t payer;
	ktime_t paid_until;
};

static DEFINE_PER_CPU(struct ft_account[FT_METER_COUNT][FT_METER_USERS], ft_accounts);

kuid_t ft_quota_payer(void)
{
	kuid_t payer = current_uid();

	for (struct user_namespace *ns = current_user_ns(); ns->parent; ns = ns->parent)
		payer = ns->owner;
	return payer;
}

int ft_quota_open(kuid_t payer)
{
	unsigned long id = __kuid_val(payer), count;
	int error = -EDQUOT;

	mutex_lock(&ft_descriptors_lock);
	count = xa_to_value(xa_load(&ft_descriptors, id));
	if (count < READ_ONCE(max_descriptors))
		error = xa_err(xa_store(&ft_descriptors, id, xa_mk_value(count + 1), GFP_KERNEL));
	if (!error)
		ft_descriptors_open++;
	mutex_unlock(&ft_descriptors_lock);
	return error;
}

void ft_quota_close(kuid_t payer)
{
	unsigned long id = __kuid_val(payer), count;

	mutex_lock(&ft_descriptors_lock);
	count = xa_to_value(xa_load(&ft_descriptors, id)) - 1;
	/* The slot exists, so this cannot fail. */
	xa_store(&ft_descriptors, id, count ? xa_mk_value(count) : NULL, GFP_KERNEL);
	ft_descriptors_open--;
	mutex_unlock(&ft_descriptors_lock);
}

/* The payer's account, or else the one to replace. */
static struct ft_account *ft_quota_account(enum ft_meter meter, kuid_t payer)
{
	struct ft_account *accounts = (*this_cpu_ptr(&ft_accounts))[meter], *least = accounts;

	for (int i = 0; i < FT_METER_USERS; i++) {
		if (uid_eq(accounts[i].payer, payer))
			return &accounts[i];
		if (accounts[i].paid_until < least->paid_until)
			least = &accounts[i];
	}
	return least;
}

void ft_quota_charge(enum ft_meter meter, kuid_t payer, u64 cost_ns)
{
	ktime_t oldest = ktime_get_mono_fast_ns() - FT_METER_SAVINGS_NS;
	struct ft_account *account;
	unsigned long flags;

	local_irq_save(flags);
	account = ft_quota_account(meter, payer);
	if (!uid_eq(account->payer, payer) || account->paid_until < oldest)
		*account = (struct ft_account){ payer, oldest };
	account->paid_until += cost_ns;
	local_irq_restore(flags);
}

ktime_t ft_quota_due(enum ft_meter meter, kuid_t payer)
{
	struct ft_account account;
	unsigned long flags;

	local_irq_save(flags);
	account = *ft_quota_account(meter, payer);
	local_irq_restore(flags);
	if (!uid_eq(account.payer, payer) || account.paid_until <= (s64)ktime_get_mono_fast_ns())
		return 0;
	return account.paid_until;
}

static void ft_quota_exit(void)
{
	xa_destroy(&ft_descriptors);
}

static void ft_quota_status(struct ft_report *report)
{
	ft_report_value(report, "descriptors", READ_ONCE(ft_descriptors_open));
}

const struct ft_subsystem ft_quota_subsystem = {
	.exit = ft_quota_exit,
	.status = ft_quota_status,
	.settings = (const struct ft_setting *const[]){ &max_descriptors_setting, NULL },
};
