// SPDX-License-Identifier: MIT
/* FIXED_TIME. */
#ifndef FT_INTERVAL_HPP
#define FT_INTERVAL_HPP

#include <llvm/IR/Function.h>

namespace fixedtime
{
/* Renames @work to NAME.work, and gives NAME to a function that calls it inside an interval. */
void wrap_in_interval(llvm::Function &work);
} // namespace fixedtime

#endif
