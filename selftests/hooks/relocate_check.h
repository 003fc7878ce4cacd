/* SPDX-License-Identifier: MIT */
/* An independent check of the relocator's output, for the export sweep and the fuzzer. */
#ifndef RELOCATE_CHECK_H
#define RELOCATE_CHECK_H

#include <patch/relocate.h>

/* Whether @moved, at @destination, does what the displaced start of @function did. */
bool relocation_is_faithful(const struct ft_function *function, const struct ft_relocation *moved,
			    uint64_t destination);

#endif
