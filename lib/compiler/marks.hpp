// SPDX-License-Identifier: MIT
/* The marks of <fixedtime_attribute.h> as they appear in a module, and errors about them. */
#ifndef FT_MARKS_HPP
#define FT_MARKS_HPP

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Module.h>

namespace fixedtime
{
using namespace llvm;

struct Marks {
	SetVector<Function *> intervals; /* FIXED_TIME */
	SetVector<Function *> traces; /* FIXED_TIME_CONSTANT_TRACE */
	SmallPtrSet<const Value *, 8> secrets; /* FIXED_TIME_SECRET parameters */
};

/* Collects the marks and removes them, so that a second run finds nothing to do. */
Marks take_marks(Module &module);

/* Compile errors, at the source line. */
void refuse(const Function &function, const Twine &message);
void refuse(const Instruction &instruction, const Twine &message);
} // namespace fixedtime

#endif
