// SPDX-License-Identifier: MIT
/*
 * The x86 back end turns "select", and masks that it recognises as one, into
 * a branch wherever it expects that to be faster. It cannot look into inline
 * assembly. This file and vector.cpp hold all of the plugin's x86 instructions.
 */
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include "select.hpp"

namespace fixedtime
{
static constexpr StringLiteral OWN_ASSEMBLY = "fixedtime-assembly";

/* Assembly without side effects, whose result has the type of its first input. */
static Value *assemble(IRBuilder<> &builder, StringRef text, StringRef constraints,
		       ArrayRef<Value *> inputs)
{
	SmallVector<Type *, 3> types;

	for (Value *input : inputs)
		types.push_back(input->getType());

	CallInst *call = builder.CreateCall(
		InlineAsm::get(FunctionType::get(types[0], types, false), text, constraints, false),
		inputs);

	call->setDoesNotAccessMemory();
	call->setDoesNotThrow();
	call->addFnAttr(Attribute::WillReturn);
	call->addFnAttr(Attribute::get(call->getContext(), OWN_ASSEMBLY));
	return call;
}

bool is_own_assembly(const CallBase &call)
{
	return call.hasFnAttr(OWN_ASSEMBLY);
}

Value *conceal(IRBuilder<> &builder, Value *value)
{
	return assemble(builder, "", value->getType()->isVectorTy() ? "=x,0" : "=r,0", value);
}

static Value *choose_integer(IRBuilder<> &builder, Value *condition, Value *yes, Value *no)
{
	Type *type = yes->getType();
	unsigned bits = type->getIntegerBitWidth();
	Type *word = builder.getIntNTy(bits > 32 ? 64 : 32);
	Value *result = nullptr;

	condition = builder.CreateZExt(condition, builder.getInt32Ty());
	for (unsigned shift = 0; shift < bits; shift += 64) {
		auto part = [&](Value *whole) {
			return builder.CreateZExtOrTrunc(
				shift ? builder.CreateLShr(whole, shift) : whole, word);
		};
		Value *chosen = builder.CreateZExtOrTrunc(
			assemble(builder, "test $3, $3\n\tcmovne $2, $0", "=r,0,r,r,~{flags}",
				 { part(no), part(yes), condition }),
			type);

		result =
			shift ? builder.CreateOr(result, builder.CreateShl(chosen, shift)) : chosen;
	}
	return result;
}

Value *choose(IRBuilder<> &builder, Value *condition, Value *yes, Value *no)
{
	Type *type = yes->getType();

	if (auto *known = dyn_cast<ConstantInt>(condition))
		return known->isOne() ? yes : no;
	if (type->isAggregateType()) {
		unsigned count = type->isArrayTy() ? type->getArrayNumElements()
						   : type->getStructNumElements();

		for (unsigned i = 0; i < count; i++) {
			Value *member = builder.CreateExtractValue(yes, i);

			member = choose(builder, condition, member,
					builder.CreateExtractValue(no, i));
			no = builder.CreateInsertValue(no, member, i);
		}
		return no;
	}

	const DataLayout &layout = builder.GetInsertBlock()->getModule()->getDataLayout();
	Type *integer = builder.getIntNTy(layout.getTypeSizeInBits(type));
	Type *plain = type->isPtrOrPtrVectorTy() ? layout.getIntPtrType(type) : type;
	auto bits_of = [&](Value *value) {
		/* One side may be undefined, which must not spread to the other. */
		value = builder.CreateBitOrPointerCast(builder.CreateFreeze(value), plain);
		return builder.CreateBitCast(value, integer);
	};
	Value *chosen = choose_integer(builder, condition, bits_of(yes), bits_of(no));

	return builder.CreateBitOrPointerCast(builder.CreateBitCast(chosen, plain), type);
}

static Value *harden_intrinsic(IRBuilder<> &builder, IntrinsicInst &call)
{
	Value *a = call.getOperand(0), *b = call.getOperand(1);
	Value *zero = Constant::getNullValue(call.getType());

	if (auto *extreme = dyn_cast<MinMaxIntrinsic>(&call))
		return choose(builder, builder.CreateICmp(extreme->getPredicate(), a, b), a, b);
	switch (call.getIntrinsicID()) {
	case Intrinsic::abs:
		return choose(builder, builder.CreateICmpSLT(a, zero), builder.CreateNeg(a), a);
	case Intrinsic::usub_sat:
		return choose(builder, builder.CreateICmpULT(a, b), zero, builder.CreateSub(a, b));
	case Intrinsic::uadd_sat:
		return choose(builder, builder.CreateICmpULT(builder.CreateNot(a), b),
			      builder.CreateNot(zero), builder.CreateAdd(a, b));
	case Intrinsic::ctlz:
	case Intrinsic::cttz:
		/* Without LZCNT, a count that is defined for zero tests for it with a branch. */
		if (cast<Constant>(b)->isOneValue())
			return nullptr;
		return choose(
			builder, builder.CreateICmpEQ(a, zero),
			ConstantInt::get(a->getType(), a->getType()->getIntegerBitWidth()),
			builder.CreateBinaryIntrinsic(call.getIntrinsicID(), a, builder.getTrue()));
	default:
		return nullptr;
	}
}

static Value *harden(Instruction &instruction)
{
	IRBuilder<> builder(&instruction);
	Type *type = instruction.getType();

	if (auto *select = dyn_cast<SelectInst>(&instruction)) {
		if (select->getCondition()->getType()->isVectorTy())
			return nullptr;
		return choose(builder, select->getCondition(), select->getTrueValue(),
			      select->getFalseValue());
	}
	if (!type->isIntegerTy())
		return nullptr;
	if (auto *call = dyn_cast<IntrinsicInst>(&instruction); call && call->arg_size() == 2)
		return harden_intrinsic(builder, *call);
	if (isa<SExtInst>(instruction) && instruction.getOperand(0)->getType()->isIntegerTy(1)) {
		Value *mask = builder.CreateSExt(instruction.getOperand(0), builder.getInt64Ty());

		return builder.CreateSExtOrTrunc(conceal(builder, mask), type);
	}
	return nullptr;
}

void harden_choices(Function &function)
{
	for (Instruction &instruction : make_early_inc_range(instructions(function))) {
		if (Value *hardened = harden(instruction)) {
			instruction.replaceAllUsesWith(hardened);
			instruction.eraseFromParent();
		}
	}
}
} // namespace fixedtime
