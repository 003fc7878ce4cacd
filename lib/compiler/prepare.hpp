// SPDX-License-Identifier: MIT
/* Rewrites that keep a function's meaning and leave less for the conversion to handle. */
#ifndef FT_PREPARE_HPP
#define FT_PREPARE_HPP

#include <llvm/IR/PassManager.h>

#include "marks.hpp"
#include "secrets.hpp"

namespace fixedtime
{
/* Inlines every callee whose body is in the module. False after a compile error. */
bool inline_callees(Function &function, const Marks &marks);

/* Turns one memcpy or memset that cannot stay a call into a loop. False if there is none. */
bool expand_block_operation(const Flow &flow, const Secrets &secrets);

/* Moves the code on one way out of a loop into it, where needed. False if there is none. */
bool absorb_way_out(const Flow &flow, const Secrets &secrets);

/* Whether a public condition ends @loop. */
bool has_public_bound(const Loop &loop, const Flow &flow, const Secrets &secrets);

/* Adds a public bound to one loop that needs it and has an evident one. False if there is none. */
bool infer_bound(Flow &flow, const Secrets &secrets, FunctionAnalysisManager &analyses);
} // namespace fixedtime

#endif
