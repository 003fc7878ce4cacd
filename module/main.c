// SPDX-License-Identifier: GPL-2.0
/* Loads and unloads the module. */
#include <linux/module.h>

static int __init ft_init(void)
{
	return 0;
}

static void __exit ft_exit(void)
{
}

module_init(ft_init);
module_exit(ft_exit);
MODULE_DESCRIPTION("Accounting and cleansing for fixed-time intervals");
MODULE_LICENSE("GPL");
