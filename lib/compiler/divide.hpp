// SPDX-License-Identifier: MIT
/* Rewrites of integer divisions and remainders. */
#ifndef FT_DIVIDE_HPP
#define FT_DIVIDE_HPP

#include <llvm/IR/Constants.h>
#include <llvm/IR/Instruction.h>

namespace fixedtime
{
using namespace llvm;

/* The divisor, if divide_by_multiplying() can handle it. */
const ConstantInt *easy_divisor(const Instruction &division);
void divide_by_multiplying(Instruction &division);

/* For a public division, which a secret condition may have kept from trapping. */
void defuse_division(Instruction &division);
} // namespace fixedtime

#endif
