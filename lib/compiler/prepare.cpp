// SPDX-License-Identifier: MIT
/* Prepares a function for conversion: inlines its callees, expands its copies and bounds its loops. */
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compat.hpp"
#include "prepare.hpp"
#include "scan.hpp"

namespace fixedtime
{
static constexpr unsigned LONGEST_INFERRED_LOOP = 4096;

/* @callers: the functions whose bodies @call was copied through. */
static bool inline_call(CallBase &call, const Marks &marks, SmallVector<Function *, 8> callers)
{
	Function *callee = call.getCalledFunction();
	InlineFunctionInfo inlined;

	if (!callee || callee->isDeclaration() || callee->isInterposable())
		return true;
	if (is_contained(callers, callee)) {
		refuse(call, "recursion has no public bound; write it as a loop");
		return false;
	}
	if (marks.intervals.count(callee)) {
		refuse(call,
		       "a constant trace cannot open an interval; put FIXED_TIME on the caller");
		return false;
	}
	callers.push_back(callee);
	if (!InlineFunction(call, inlined).isSuccess())
		return true;

	SmallVector<WeakVH, 8> calls(inlined.InlinedCallSites.begin(),
				     inlined.InlinedCallSites.end());

	return all_of(calls, [&](Value *inner) {
		return !inner || inline_call(*cast<CallBase>(inner), marks, callers);
	});
}

bool inline_callees(Function &function, const Marks &marks)
{
	SmallVector<CallBase *, 16> calls;

	for (Instruction &instruction : instructions(function))
		if (auto *call = dyn_cast<CallBase>(&instruction))
			calls.push_back(call);
	return all_of(calls,
		      [&](CallBase *call) { return inline_call(*call, marks, { &function }); });
}

bool expand_block_operation(const Flow &flow, const Secrets &secrets)
{
	for (Instruction &instruction : instructions(flow.function)) {
		auto *fill = dyn_cast<MemIntrinsic>(&instruction);
		auto *copy = dyn_cast<MemCpyInst>(&instruction);

		if (!fill || isa<MemMoveInst>(fill) || secrets.has(fill->getLength()))
			continue;
		if (!secrets.is_predicated(fill->getParent()) && !secrets.has(fill->getRawDest()) &&
		    !(copy && secrets.has(copy->getRawSource())))
			continue;

		IRBuilder<> builder(fill);
		Type *byte = builder.getInt8Ty();

		repeat(builder, fill->getLength(), 1, builder.getTrue(),
		       [&](Value *at, Value *unused) {
			       Value *value = fill->getArgOperand(1);

			       if (copy)
				       value = builder.CreateLoad(
					       byte, builder.CreateGEP(byte, value, at));
			       builder.CreateStore(value,
						   builder.CreateGEP(byte, fill->getRawDest(), at));
			       return unused;
		       });
		fill->eraseFromParent();
		return true;
	}
	return false;
}

/* The edges that leave the code which only @first leads to, if that code wants a secret index. */
static SmallVector<std::pair<BasicBlock *, BasicBlock *>, 2>
ends_of_indexing_tail(BasicBlock *first, const Flow &flow, const Secrets &secrets)
{
	SmallVector<std::pair<BasicBlock *, BasicBlock *>, 2> ends;
	SmallVector<BasicBlock *, 8> tail;
	bool indexes = false;

	flow.dominators.getDescendants(first, tail);
	for (BasicBlock *block : tail) {
		if (succ_empty(block))
			return {};
		for (BasicBlock *next : successors(block)) {
			if (flow.position.lookup(next) < flow.position.lookup(first))
				return {};
			if (!is_contained(tail, next) &&
			    !is_contained(ends, std::pair(block, next)))
				ends.emplace_back(block, next);
		}
		for (Instruction &instruction : *block)
			indexes |= secrets.has(getLoadStorePointerOperand(&instruction));
	}
	if (!indexes)
		ends.clear();
	return ends;
}

/*
 * In "if (a[i] != b[i]) return a[i] < b[i];" the second a[i] lies outside the
 * loop, where i is secret. An edge back that is never taken puts it inside,
 * where it runs in every round with a public i.
 */
bool absorb_way_out(const Flow &flow, const Secrets &secrets)
{
	for (BasicBlock *first : flow.order) {
		BasicBlock *inside = first->getSinglePredecessor();
		const Loop *loop = inside ? flow.loops.getLoopFor(inside) : nullptr;

		if (!loop || loop->contains(first) || !secrets.is_join(first) ||
		    all_of(first->phis(),
			   [&](PHINode &phi) { return secrets.has(phi.getOperand(0)); }))
			continue;

		Instruction *branch = inside->getTerminator();
		auto ends = ends_of_indexing_tail(first, flow, secrets);

		if (ends.empty() || (!secrets.has(branch) &&
				     flow.dominators.dominates(inside, loop->getLoopLatch())))
			continue;

		auto split = [](BasicBlock *from, BasicBlock *to) {
			return SplitBlockPredecessors(to, from, ".absorbed");
		};
		BasicBlock *stay =
			split(inside, branch->getSuccessor(branch->getSuccessor(0) == first));

		FoldSingleEntryPHINodes(first);
		for (auto [from, to] : ends) {
			Instruction *jump = split(from, to)->getTerminator();
			IRBuilder<> builder(jump);

			builder.CreateCondBr(builder.CreateFreeze(builder.getTrue()), to, stay);
			jump->eraseFromParent();
		}
		return true;
	}
	return false;
}

bool has_public_bound(const Loop &loop, const Flow &flow, const Secrets &secrets)
{
	return any_of(loop.blocks(), [&](const BasicBlock *block) {
		auto *branch = cast<BranchInst>(block->getTerminator());

		return loop.isLoopExiting(block) && !secrets.has(branch) &&
		       !loop.isLoopInvariant(branch->getCondition()) &&
		       flow.dominators.dominates(block, loop.getLoopLatch());
	});
}

/* A bound that the author never chose must not carry the loop past the end of a buffer. */
static bool walks_memory(const Loop &loop, const Secrets &secrets)
{
	for (const BasicBlock *block : loop.blocks())
		for (const Instruction &instruction : *block)
			if (const Value *pointer = getLoadStorePointerOperand(&instruction))
				if (!loop.isLoopInvariant(pointer) && !secrets.has(pointer))
					return true;
	return false;
}

/* Adds an exit after @rounds, which the source can never reach. */
static void limit_rounds(Loop &loop, unsigned rounds)
{
	BasicBlock *latch = loop.getLoopLatch(), *header = loop.getHeader();
	IRBuilder<> builder(&header->front());
	PHINode *done = builder.CreatePHI(builder.getInt32Ty(), 2);
	SmallVector<BasicBlock *, 4> ways_out;

	loop.getExitBlocks(ways_out);
	latch->getTerminator()->eraseFromParent();
	builder.SetInsertPoint(latch);

	Value *next = builder.CreateAdd(done, builder.getInt32(1));

	done->addIncoming(builder.getInt32(0), loop.getLoopPreheader());
	done->addIncoming(next, latch);
	builder.CreateCondBr(builder.CreateICmpULT(next, builder.getInt32(rounds)), header,
			     ways_out[0]);
	for (PHINode &phi : ways_out[0]->phis())
		phi.addIncoming(Constant::getNullValue(phi.getType()), latch);
}

bool infer_bound(Flow &flow, const Secrets &secrets, FunctionAnalysisManager &analyses)
{
	for (Loop *loop : flow.loops.getLoopsInPreorder()) {
		if (!secrets.exit_of(loop) || has_public_bound(*loop, flow, secrets) ||
		    walks_memory(*loop, secrets))
			continue;

		AssumptionCache assumptions(flow.function);
		unsigned rounds =
			ScalarEvolution(flow.function,
					analyses.getResult<TargetLibraryAnalysis>(flow.function),
					assumptions, flow.dominators, flow.loops)
				.getSmallConstantMaxTripCount(loop);

		if (rounds && rounds <= LONGEST_INFERRED_LOOP) {
			limit_rounds(*loop, rounds);
			return true;
		}
	}
	return false;
}
} // namespace fixedtime
