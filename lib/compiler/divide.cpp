// SPDX-License-Identifier: MIT
/* Division, whose time depends on its operands and which can trap. */
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "divide.hpp"

namespace fixedtime
{
const ConstantInt *easy_divisor(const Instruction &division)
{
	auto *divisor = dyn_cast<ConstantInt>(division.getOperand(1));

	if (!divisor || !divisor->getValue().isStrictlyPositive() || divisor->getBitWidth() > 64)
		return nullptr;
	return divisor;
}

/*
 * With m = floor(2^(w + k) / d) + 1 and 2^k >= d, n * m >> (w + k) is n / d for
 * all n of w bits: m is too large by at most 1, which adds less than 1 / d.
 */
void divide_by_multiplying(Instruction &division)
{
	IRBuilder<> builder(&division);
	unsigned opcode = division.getOpcode(), bits = division.getType()->getIntegerBitWidth();
	bool is_signed = opcode == Instruction::SDiv || opcode == Instruction::SRem;
	APInt divisor = easy_divisor(division)->getValue().zext(2 * bits + 1);
	unsigned shift = bits + divisor.ceilLogBase2();
	APInt factor = APInt::getOneBitSet(2 * bits + 1, shift).udiv(divisor) + 1;
	Value *dividend = division.getOperand(0);
	Value *sign = is_signed ? builder.CreateAShr(dividend, bits - 1)
				: Constant::getNullValue(dividend->getType());
	auto with_sign = [&](Value *n) {
		return builder.CreateSub(builder.CreateXor(n, sign), sign);
	};

	/* m has one bit more than w; multiply by the rest, and add n for that bit. */
	Value *wide = builder.CreateZExt(with_sign(dividend), builder.getIntNTy(2 * bits));
	Value *high = builder.CreateLShr(
		builder.CreateMul(wide, builder.getInt(factor.trunc(bits).zext(2 * bits))), bits);
	Value *result = with_sign(
		builder.CreateTrunc(builder.CreateLShr(builder.CreateAdd(high, wide), shift - bits),
				    division.getType()));

	if (opcode == Instruction::URem || opcode == Instruction::SRem)
		result = builder.CreateSub(dividend,
					   builder.CreateMul(result, division.getOperand(1)));
	division.replaceAllUsesWith(result);
	division.eraseFromParent();
}

void defuse_division(Instruction &division)
{
	IRBuilder<> builder(&division);
	Type *type = division.getType();
	Value *divisor = division.getOperand(1), *traps = builder.CreateIsNull(divisor);

	if (division.getOpcode() == Instruction::SDiv ||
	    division.getOpcode() == Instruction::SRem) {
		Value *lowest = ConstantInt::get(
			type, APInt::getSignedMinValue(type->getScalarSizeInBits()));
		Value *overflows = builder.CreateAnd(
			builder.CreateICmpEQ(division.getOperand(0), lowest),
			builder.CreateICmpEQ(divisor, Constant::getAllOnesValue(type)));

		traps = builder.CreateOr(traps, overflows);
	}
	division.setOperand(1, builder.CreateSelect(traps, ConstantInt::get(type, 1), divisor));
}
} // namespace fixedtime
