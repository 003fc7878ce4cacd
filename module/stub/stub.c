// SPDX-License-Identifier: GPL-2.0
/* What DKMS installs where the module does not compile, so that the kernel's upgrade succeeds. */
#include <linux/module.h>

static int __init ft_stub_init(void)
{
	pr_err("this version does not compile for this kernel; upgrade fixedtime-dkms\n");
	return -ENODEV;
}

module_init(ft_stub_init);

MODULE_DESCRIPTION("Stands in for fixedtime, which does not compile for this kernel");
MODULE_LICENSE("GPL");
MODULE_VERSION(FT_VERSION);
