// SPDX-License-Identifier: MIT
/* The few optimisations that run before the conversion. */
#ifndef FT_SIMPLIFY_HPP
#define FT_SIMPLIFY_HPP

#include <llvm/IR/PassManager.h>

namespace fixedtime
{
/* Leaves variables in registers, and only two-way branches. */
void simplify(llvm::Function &function, llvm::FunctionAnalysisManager &analyses);
} // namespace fixedtime

#endif
