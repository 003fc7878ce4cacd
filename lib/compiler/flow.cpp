// SPDX-License-Identifier: MIT
/* Brings a function's loops into one shape, and orders its blocks. */
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include "flow.hpp"

namespace fixedtime
{
Flow::Flow(Function &function) : function(function)
{
	removeUnreachableBlocks(function);
	dominators.recalculate(function);
	loops.analyze(dominators);
	for (Loop *loop : std::vector<Loop *>(loops.begin(), loops.end()))
		simplifyLoop(loop, &dominators, &loops, nullptr, nullptr, nullptr, false);
	for (Loop *loop : loops.getLoopsInPreorder())
		if (BasicBlock *latch = loop->getLoopLatch(); !latch->getSingleSuccessor())
			SplitEdge(latch, loop->getHeader(), &dominators, &loops);
	for (Loop *loop : loops)
		formLCSSARecursively(*loop, dominators, &loops, nullptr);

	ReversePostOrderTraversal<Function *> traversal(&function);

	append(nullptr, std::vector<BasicBlock *>(traversal.begin(), traversal.end()));
}

void Flow::append(const Loop *loop, ArrayRef<BasicBlock *> topological)
{
	for (BasicBlock *block : topological) {
		if (position.count(block) || (loop && !loop->contains(block)))
			continue;
		if (const Loop *inner = loops.getLoopFor(block); inner != loop) {
			append(inner, topological);
		} else {
			position[block] = order.size();
			order.push_back(block);
		}
	}
}

bool Flow::is_latch(const BasicBlock *block) const
{
	const Loop *loop = loops.getLoopFor(block);

	return loop && loop->getLoopLatch() == block;
}

const Instruction *Flow::irreducible_jump() const
{
	for (BasicBlock *block : order)
		for (BasicBlock *next : successors(block))
			if (position.lookup(next) <= position.lookup(block) && !is_latch(block))
				return block->getTerminator();
	return nullptr;
}
} // namespace fixedtime
