// SPDX-License-Identifier: MIT
/*
 * Gives each condition of the source a branch of its own, straight to where it
 * leads. Clang routes some through shared blocks, where a public condition
 * would mix with a secret one. LLVM's own passes do not serve: SimplifyCFG
 * merges conditions, and jump threading and CSE carry values over secret joins.
 */
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Scalar/InstSimplifyPass.h>
#include <llvm/Transforms/Scalar/LowerConstantIntrinsics.h>
#include <llvm/Transforms/Scalar/LowerExpectIntrinsic.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LowerSwitch.h>

#include "compat.hpp"
#include "simplify.hpp"

namespace fixedtime
{
/* Hints need not hold on a path that the source would not take. */
static void drop_hints(Function &function)
{
	for (Instruction &instruction : make_early_inc_range(instructions(function))) {
		if (instruction.isLifetimeStartOrEnd() ||
		    isa<AssumeInst, NoAliasScopeDeclInst, DbgInfoIntrinsic>(instruction))
			instruction.eraseFromParent();
		else
			instruction.dropUnknownNonDebugMetadata();
	}
	for (Instruction &instruction : make_early_inc_range(instructions(function)))
		if (isa<CastInst>(instruction) && instruction.use_empty())
			instruction.eraseFromParent();
}

/* Where @block leads, if all that it does is to switch on the slot that @store has just set. */
static BasicBlock *known_case(BasicBlock &block, StoreInst &store)
{
	auto *load = dyn_cast<LoadInst>(&block.front());
	auto *cases = load ? dyn_cast<SwitchInst>(load->getNextNode()) : nullptr;
	auto *value = dyn_cast<ConstantInt>(store.getValueOperand());

	if (!cases || !value || cases->getCondition() != load || !load->hasOneUse() ||
	    load->getPointerOperand() != store.getPointerOperand() || load->isVolatile() ||
	    load->getType() != value->getType())
		return nullptr;
	return cases->findCaseValue(value)->getCaseSuccessor();
}

/* To leave a scope, Clang stores a number for the destination and jumps to a switch on it. */
static void skip_scope_exits(BasicBlock &block)
{
	auto *jump = dyn_cast<BranchInst>(block.getTerminator());
	auto *store = jump ? dyn_cast_or_null<StoreInst>(jump->getPrevNode()) : nullptr;
	SmallPtrSet<BasicBlock *, 8> passed;

	while (store && jump->isUnconditional() && passed.insert(jump->getSuccessor(0)).second) {
		BasicBlock &next = *jump->getSuccessor(0);
		BasicBlock *beyond =
			next.size() == 1 ? next.getSingleSuccessor() : known_case(next, *store);

		if (!beyond || isa<PHINode>(beyond->front()))
			return;
		jump->setSuccessor(0, beyond);
	}
}

/* In a loop's "a && b", Clang sends a false "a" to a block that tests a phi of both. */
static bool skip_known_test(BasicBlock &block)
{
	auto *phi = dyn_cast<PHINode>(&block.front());
	auto *test = phi ? dyn_cast<BranchInst>(phi->getNextNode()) : nullptr;

	if (!test || test->isUnconditional() || test->getCondition() != phi || !phi->hasOneUse())
		return false;
	for (unsigned i = 0; i < phi->getNumIncomingValues(); i++) {
		auto *known = dyn_cast<ConstantInt>(phi->getIncomingValue(i));
		BasicBlock *from = phi->getIncomingBlock(i);
		BasicBlock *to = known ? test->getSuccessor(known->isZero()) : nullptr;

		if (!to || is_contained(successors(from), to) ||
		    count(successors(from), &block) > 1)
			continue;
		for (PHINode &later : to->phis())
			later.addIncoming(later.getIncomingValueForBlock(&block), from);
		from->getTerminator()->replaceSuccessorWith(&block, to);
		phi->removeIncomingValue(i, false);
		return true;
	}
	return false;
}

/* A default that cannot happen would count as a path. */
static void drop_impossible_default(BasicBlock &block)
{
	auto *cases = dyn_cast<SwitchInst>(block.getTerminator());

	if (cases && cases->getNumCases() &&
	    isa<UnreachableInst>(cases->getDefaultDest()->front())) {
		cases->setDefaultDest(cases->case_begin()->getCaseSuccessor());
		cases->removeCase(cases->case_begin());
	}
}

void simplify(Function &function, FunctionAnalysisManager &analyses)
{
	auto apply = [&](auto pass) {
		removeUnreachableBlocks(function);
		analyses.invalidate(function, PreservedAnalyses::none());
		pass.run(function, analyses);
	};

	drop_hints(function);
	for (BasicBlock &block : function)
		skip_scope_exits(block);
	for (BasicBlock &block : function) {
		drop_impossible_default(block);
		while (skip_known_test(block))
			;
	}
	apply(LowerExpectIntrinsicPass());
	apply(sroa_pass());
	apply(InstSimplifyPass());
	apply(LowerConstantIntrinsicsPass());
	apply(InstSimplifyPass());
	apply(LowerSwitchPass());
	removeUnreachableBlocks(function);
	analyses.invalidate(function, PreservedAnalyses::none());
}
} // namespace fixedtime
