// SPDX-License-Identifier: MIT
/* The calls that give a program coloured memory. */
#include <errno.h>
#include <sys/mman.h>

#include "core/kernel/colour.h"
#include "registry.h"
#include "thread.h"

int fixed_time_colour_alloc(size_t size, void **out)
{
	int saved_errno = errno, error;

	if (!size || !out)
		return ft_fail(EINVAL, "fixed_time_colour_alloc: the size is 0, or out is NULL");
	*out = NULL;
	ft_self.nest.busy++;
	error = ft_registry_start();
	if (!error)
		error = ft_thread_connect(&ft_self);
	if (!error)
		error = ft_colour_map(&ft_self.link, size, out);
	ft_self.nest.busy--;
	errno = saved_errno;
	return error ? ft_fail(-error, "cannot have %zu coloured bytes: %s", size,
			       fixed_time_error())
		     : 0;
}

int fixed_time_colour_free(void *memory, size_t size)
{
	if (memory && munmap(memory, size))
		return ft_fail(
			EINVAL,
			"fixed_time_colour_free: give what fixed_time_colour_alloc() gave, and its size");
	return 0;
}
