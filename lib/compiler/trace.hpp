// SPDX-License-Identifier: MIT
/* FIXED_TIME_CONSTANT_TRACE. */
#ifndef FT_TRACE_HPP
#define FT_TRACE_HPP

#include <llvm/IR/PassManager.h>

#include "marks.hpp"

namespace fixedtime
{
/* The attribute by which a converted function is found again after the optimiser. */
constexpr StringLiteral CONVERTED = "fixedtime-converted";

/* Converts a function whose callees have been inlined, or reports why it cannot. */
void convert_to_constant_trace(Function &function, const Marks &marks,
			       FunctionAnalysisManager &analyses);
} // namespace fixedtime

#endif
