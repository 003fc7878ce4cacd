// SPDX-License-Identifier: GPL-2.0
/* Reads and answers the structure that each ioctl takes. */
#include <linux/uaccess.h>

#include "fixedtime.h"

int ft_request_read(void *request, size_t size, size_t least, u32 flags,
		    const void __user *argument)
{
	struct fixedtime_request *header = request;
	u32 given;
	int error;

	if (get_user(given, (const u32 __user *)argument))
		return -EFAULT;
	if (given < least)
		return -EINVAL;
	if (given > PAGE_SIZE)
		return -E2BIG;
	error = copy_struct_from_user(request, size, argument, given);
	if (error)
		return error;
	/* Another thread may have changed the size since it was checked. */
	header->size = given;
	return header->flags & ~flags ? -EINVAL : 0;
}

int ft_request_read_bare(const void __user *argument)
{
	struct fixedtime_request request;

	return ft_request_read(&request, sizeof(request), sizeof(request), 0, argument);
}

int ft_request_reply(void __user *argument, const void *request, size_t size)
{
	const struct fixedtime_request *header = request;

	return copy_to_user(argument, request, min_t(size_t, size, header->size)) ? -EFAULT : 0;
}
