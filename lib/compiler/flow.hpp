// SPDX-License-Identifier: MIT
/* A function's control flow in the shape that the conversion works on. */
#ifndef FT_FLOW_HPP
#define FT_FLOW_HPP

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

namespace fixedtime
{
using namespace llvm;

/*
 * Building this gives each loop a preheader, exits of its own, phis for the
 * values that outlive it, and a latch that does nothing but jump back.
 */
struct Flow {
	explicit Flow(Function &function);

	/* Whether @block ends in a loop's one backward jump. */
	bool is_latch(const BasicBlock *block) const;

	/* A jump into the middle of a loop, or null. With one, the order is meaningless. */
	const Instruction *irreducible_jump() const;

	Function &function;
	DominatorTree dominators;
	LoopInfo loops;

	/* Only latches jump backward. A loop's blocks are adjacent, and its latch is the last. */
	std::vector<BasicBlock *> order;
	DenseMap<const BasicBlock *, unsigned> position;

      private:
	void append(const Loop *loop, ArrayRef<BasicBlock *> topological);
};
} // namespace fixedtime

#endif
