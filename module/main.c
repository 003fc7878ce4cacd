// SPDX-License-Identifier: GPL-2.0
/* Starts and stops the module's parts. */
#include <linux/module.h>

#include "fixedtime.h"
#include "hold.h"

static void ft_main_status(struct ft_report *report)
{
	ft_report_text(report, "version", FT_VERSION);
	ft_report_value(report, "abi", FIXEDTIME_ABI_VERSION);
	ft_report_value(report, "features", ft_hold_features());
}

static const struct ft_subsystem ft_main_subsystem = { .status = ft_main_status };

/* Each part needs only earlier ones. Users can reach the last two, so all else is ready first. */
const struct ft_subsystem *const ft_subsystems[] = {
	/* clang-format off */
	&ft_main_subsystem,
	&ft_hook_subsystem,
	&ft_domain_subsystem,
	&ft_cluster_subsystem,
	&ft_quota_subsystem,
	&ft_event_subsystem,
	&ft_thread_subsystem,
	&ft_nap_subsystem,
	&ft_cleanse_subsystem,
	&ft_taint_subsystem,
	&ft_attach_subsystem,
	&ft_identity_subsystem,
	&ft_account_subsystem,
	&ft_hold_subsystem,
	&ft_exclusive_subsystem,
	&ft_random_subsystem,
	&ft_colour_subsystem,
	&ft_netlink_subsystem,
	&ft_device_subsystem,
	NULL
	/* clang-format on */
};

static int __init ft_check_parameters(const struct ft_subsystem *part)
{
	for (const struct ft_setting *const *each = part->settings; each && *each; each++) {
		const struct ft_setting *setting = *each;

		if (*setting->value < setting->min || *setting->value > setting->max) {
			pr_err("%s=%u is out of range; give %u to %u\n", setting->name,
			       *setting->value, setting->min, setting->max);
			return -ERANGE;
		}
	}
	return 0;
}

static void ft_stop(size_t started)
{
	while (started--)
		if (ft_subsystems[started]->exit)
			ft_subsystems[started]->exit();
}

static int __init ft_init(void)
{
	for (size_t i = 0; ft_subsystems[i]; i++) {
		const struct ft_subsystem *part = ft_subsystems[i];
		int error = ft_check_parameters(part);

		if (!error && part->init)
			error = part->init();
		if (error) {
			ft_stop(i);
			return error;
		}
	}
	return 0;
}

static void __exit ft_exit(void)
{
	ft_stop(ARRAY_SIZE(ft_subsystems) - 1);
}

module_init(ft_init);
module_exit(ft_exit);

MODULE_DESCRIPTION("Accounting and cleansing for fixed-time intervals");
MODULE_LICENSE("GPL");
MODULE_VERSION(FT_VERSION);
MODULE_SOFTDEP("pre: crypto-chacha20");
