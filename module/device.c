// SPDX-License-Identifier: GPL-2.0
/* /dev/fixedtime: checks each request and hands it to the part that owns it. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "attach.h"
#include "cleanse.h"
#include "hold.h"
#include "thread.h"

static int ft_device_info(struct ft_thread *thread, unsigned int command, void __user *argument)
{
	struct fixedtime_info info;
	int error;

	if (command != FIXEDTIME_IOC_INFO)
		return -ENOIOCTLCMD;
	error = ft_request_read(&info, sizeof(info), offsetofend(struct fixedtime_info, features),
				0, argument);
	if (error)
		return error;
	if (info.reserved)
		return -EINVAL;
	info.abi_version = FIXEDTIME_ABI_VERSION;
	info.features = ft_hold_features();
	info.signal_hold_cap_ns = ft_hold_signal_cap_ns();
	info.exit_hold_cap_ns = ft_hold_exit_cap_ns();
	info.cleanse_ns = ft_cleanse_pad_ns();
	return ft_request_reply(argument, &info, sizeof(info));
}

static long ft_device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	int result = -ENOIOCTLCMD;

	for (size_t i = 0; ft_subsystems[i] && result == -ENOIOCTLCMD; i++)
		if (ft_subsystems[i]->ioctl)
			result = ft_subsystems[i]->ioctl(file->private_data, command,
							 (void __user *)argument);
	return result == -ENOIOCTLCMD ? -ENOTTY : result;
}

static int ft_device_mmap(struct file *file, struct vm_area_struct *vma)
{
	int result = -ENOIOCTLCMD;

	for (size_t i = 0; ft_subsystems[i] && result == -ENOIOCTLCMD; i++)
		if (ft_subsystems[i]->mmap)
			result = ft_subsystems[i]->mmap(file->private_data, vma);
	return result == -ENOIOCTLCMD ? -EINVAL : result;
}

static int ft_device_open(struct inode *inode, struct file *file)
{
	struct ft_thread *thread = ft_thread_create();

	if (IS_ERR(thread))
		return PTR_ERR(thread);
	file->private_data = thread;
	return nonseekable_open(inode, file);
}

static int ft_device_release(struct inode *inode, struct file *file)
{
	struct ft_thread *thread = file->private_data;

	ft_attach_end(thread);
	for (size_t i = 0; ft_subsystems[i]; i++)
		if (ft_subsystems[i]->release)
			ft_subsystems[i]->release(thread);
	ft_thread_destroy(thread);
	return 0;
}

static const struct file_operations ft_device_operations = {
	.owner = THIS_MODULE,
	.open = ft_device_open,
	.release = ft_device_release,
	.unlocked_ioctl = ft_device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = ft_device_mmap,
};

static struct miscdevice ft_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "fixedtime",
	.fops = &ft_device_operations,
	.mode = 0660,
};

static int ft_device_init(void)
{
	return misc_register(&ft_device);
}

static void ft_device_exit(void)
{
	misc_deregister(&ft_device);
}

const struct ft_subsystem ft_device_subsystem = {
	.init = ft_device_init,
	.exit = ft_device_exit,
	.ioctl = ft_device_info,
};
