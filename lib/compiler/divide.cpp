// SPDX-License-Identifier: MIT
/* Division, whose time depends on its operands and which can trap. */
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "divide.hpp"
#include "select.hpp"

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
static Value *quotient_by_product(IRBuilder<> &builder, Value *dividend, Value *sign,
				  const APInt &divisor)
{
	unsigned bits = divisor.getBitWidth(), shift = bits + divisor.ceilLogBase2();
	APInt factor =
		APInt::getOneBitSet(2 * bits + 1, shift).udiv(divisor.zext(2 * bits + 1)) + 1;
	auto with_sign = [&](Value *n) {
		return builder.CreateSub(builder.CreateXor(n, sign), sign);
	};

	/* m has one bit more than w; multiply by the rest, and add n for that bit. */
	Value *wide = builder.CreateZExt(with_sign(dividend), builder.getIntNTy(2 * bits));
	Value *high = builder.CreateLShr(
		builder.CreateMul(wide, builder.getInt(factor.trunc(bits).zext(2 * bits))), bits);

	return with_sign(
		builder.CreateTrunc(builder.CreateLShr(builder.CreateAdd(high, wide), shift - bits),
				    dividend->getType()));
}

/* A shift rounds down, so a negative dividend is first raised by the divisor less one. */
static Value *signed_quotient_by_shift(IRBuilder<> &builder, Value *dividend, Value *sign,
				       const APInt &divisor)
{
	Value *raised = builder.CreateAdd(dividend, builder.CreateAnd(sign, divisor - 1));

	/* Else the optimiser may make a division of it again, and the back end a branch of that. */
	return builder.CreateAShr(conceal(builder, raised), divisor.logBase2());
}

void divide_by_multiplying(Instruction &division)
{
	IRBuilder<> builder(&division);
	unsigned opcode = division.getOpcode(), bits = division.getType()->getIntegerBitWidth();
	bool is_signed = opcode == Instruction::SDiv || opcode == Instruction::SRem;
	const APInt &divisor = easy_divisor(division)->getValue();
	Value *dividend = division.getOperand(0);
	Value *sign = is_signed ? builder.CreateAShr(dividend, bits - 1)
				: Constant::getNullValue(dividend->getType());
	Value *result = is_signed && divisor.isPowerOf2() && (bits == 32 || bits == 64)
				? signed_quotient_by_shift(builder, dividend, sign, divisor)
				: quotient_by_product(builder, dividend, sign, divisor);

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
