// SPDX-License-Identifier: MIT
/* Choices that no later stage of the compiler can turn back into branches. */
#ifndef FT_SELECT_HPP
#define FT_SELECT_HPP

#include <llvm/IR/IRBuilder.h>

namespace fixedtime
{
using namespace llvm;

/* @value, about which the optimiser then knows nothing: an integer or a vector. */
Value *conceal(IRBuilder<> &builder, Value *value);

/* Whether conceal() or choose() made @call, which is then safe with any operand. */
bool is_own_assembly(const CallBase &call);

/* Like "select", through a conditional move in inline assembly. */
Value *choose(IRBuilder<> &builder, Value *condition, Value *yes, Value *no);

/* Does so for every choice in the function that the x86 back end might branch on. */
void harden_choices(Function &function);
} // namespace fixedtime

#endif
