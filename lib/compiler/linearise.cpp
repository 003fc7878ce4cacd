// SPDX-License-Identifier: MIT
/*
 * Makes a secret branch run both of its sides, one after the other, and keeps
 * public branches. Each block has two flags:
 *
 *   due	public: it is waiting for its turn to run;
 *   active	secret: the source would run it, so its stores count.
 *
 * A branch makes its targets due, and control passes to the first due block in
 * the flow's order. Where no other block can be waiting, that is a plain jump,
 * so code away from secret branches keeps its shape.
 */
#include <set>

#include <llvm/IR/InstIterator.h>

#include "linearise.hpp"
#include "select.hpp"

namespace fixedtime
{
/* Zero, not undefined: a path that skips the definition must not leave an old secret there. */
static AllocaInst *new_slot(Function &function, Type *type)
{
	IRBuilder<> builder(&function.getEntryBlock().front());
	AllocaInst *slot = builder.CreateAlloca(type);

	builder.CreateStore(Constant::getNullValue(type), slot);
	return slot;
}

namespace
{
class Lineariser
{
      public:
	Lineariser(const Flow &flow, const Secrets &secrets) : flow(flow), secrets(secrets)
	{
	}

	StoreConditions run();

      private:
	using Positions = std::set<unsigned>;

	struct Block {
		Positions waiting; /* later blocks that may be due while this one has its turn */
		AllocaInst *due, *active;
		BasicBlock *gate = nullptr;
		SmallVector<std::pair<PHINode *, AllocaInst *>, 4> phis;
	};

	Block &state(const BasicBlock *block)
	{
		return blocks[flow.position.lookup(block)];
	}

	SmallVector<Positions, 2> outcomes(BasicBlock *block) const;
	void find_waiting();
	BasicBlock *gate(unsigned position);
	void take_edge(IRBuilder<> &builder, BasicBlock *from, BasicBlock *to, Value *taken);
	void rewrite_branch(BranchInst &branch, Value *active);

	const Flow &flow;
	const Secrets &secrets;
	std::vector<Block> blocks;
};

/* The blocks that a branch makes due: one set for a secret branch, else one for each side. */
SmallVector<Lineariser::Positions, 2> Lineariser::outcomes(BasicBlock *block) const
{
	SmallVector<Positions, 2> sets;

	for (BasicBlock *next : successors(block)) {
		if (sets.empty() || !secrets.has(block->getTerminator()))
			sets.emplace_back();
		sets.back().insert(flow.position.lookup(next));
	}
	return sets;
}

void Lineariser::find_waiting()
{
	for (bool grew = true; grew;) {
		grew = false;
		for (BasicBlock *block : flow.order) {
			SmallVector<Positions, 2> ways_on = outcomes(block);

			ways_on.emplace_back(); /* past the block's gate, when it is not due */
			for (Positions &due : ways_on) {
				due.insert(state(block).waiting.begin(),
					   state(block).waiting.end());
				for (unsigned later : due)
					if (later != *due.begin())
						grew |= blocks[*due.begin()]
								.waiting.insert(later)
								.second;
			}
		}
	}
}

/* Enters the block at @position if it is due, and else tries the next that may be. */
BasicBlock *Lineariser::gate(unsigned position)
{
	Block &block = blocks[position];

	if (block.waiting.empty())
		return flow.order[position];
	if (!block.gate) {
		block.gate = BasicBlock::Create(flow.function.getContext(), "gate", &flow.function,
						flow.order[position]);

		IRBuilder<> builder(block.gate);

		builder.CreateCondBr(builder.CreateLoad(builder.getInt1Ty(), block.due),
				     flow.order[position], gate(*block.waiting.begin()));
	}
	return block.gate;
}

/* @taken: the source would go along this edge. */
void Lineariser::take_edge(IRBuilder<> &builder, BasicBlock *from, BasicBlock *to, Value *taken)
{
	Block &target = state(to);

	builder.CreateStore(builder.getTrue(), target.due);
	if (secrets.is_predicated(to))
		builder.CreateStore(builder.CreateOr(taken, builder.CreateLoad(builder.getInt1Ty(),
									       target.active)),
				    target.active);
	for (auto [phi, slot] : target.phis) {
		Value *value = phi->getIncomingValueForBlock(from);

		if (secrets.is_join(to))
			value = choose(builder, taken, value,
				       builder.CreateLoad(phi->getType(), slot));
		builder.CreateStore(value, slot);
	}
}

void Lineariser::rewrite_branch(BranchInst &branch, Value *active)
{
	BasicBlock *from = branch.getParent();
	const Positions &waiting = state(from).waiting;
	auto way_to = [&](BasicBlock *to) {
		bool is_first = waiting.empty() || flow.position.lookup(to) <= *waiting.begin();

		return is_first ? to : gate(*waiting.begin());
	};

	if (secrets.has(&branch)) {
		IRBuilder<> builder(&branch);
		Value *condition = builder.CreateFreeze(branch.getCondition());

		take_edge(builder, from, branch.getSuccessor(0),
			  builder.CreateAnd(condition, active));
		take_edge(builder, from, branch.getSuccessor(1),
			  builder.CreateAnd(builder.CreateNot(condition), active));
		builder.CreateBr(way_to(flow.order[*outcomes(from)[0].begin()]));
		branch.eraseFromParent();
		return;
	}
	for (unsigned i = 0; i < branch.getNumSuccessors(); i++) {
		BasicBlock *to = branch.getSuccessor(i);
		IRBuilder<> builder(
			BasicBlock::Create(to->getContext(), "edge", &flow.function, to));

		take_edge(builder, from, to, active);
		builder.CreateBr(way_to(to));
		branch.setSuccessor(i, builder.GetInsertBlock());
	}
}

StoreConditions Lineariser::run()
{
	Type *flag = Type::getInt1Ty(flow.function.getContext());
	StoreConditions conditions;

	for (BasicBlock *block : flow.order) {
		blocks.push_back({ {},
				   new_slot(flow.function, flag),
				   new_slot(flow.function, flag),
				   nullptr,
				   {} });
		for (PHINode &phi : block->phis())
			blocks.back().phis.emplace_back(&phi,
							new_slot(flow.function, phi.getType()));
	}
	find_waiting();

	for (BasicBlock *block : flow.order) {
		IRBuilder<> builder(&*block->getFirstInsertionPt());
		Value *active = builder.getTrue();

		if (secrets.is_predicated(block)) {
			active = builder.CreateLoad(flag, state(block).active);
			for (Instruction &instruction : *block)
				if (auto *store = dyn_cast<StoreInst>(&instruction))
					conditions[store] = active;
			builder.CreateStore(builder.getFalse(), state(block).active);
		}
		if (!block->isEntryBlock())
			builder.CreateStore(builder.getFalse(), state(block).due);
		if (auto *branch = dyn_cast<BranchInst>(block->getTerminator()))
			rewrite_branch(*branch, active);
	}

	for (Block &block : blocks) {
		for (auto [phi, slot] : block.phis) {
			IRBuilder<> builder(&*phi->getParent()->getFirstInsertionPt());

			phi->replaceAllUsesWith(builder.CreateLoad(phi->getType(), slot));
			phi->eraseFromParent();
		}
	}
	return conditions;
}
} // namespace

/* A gate leads round its block, whose values then no longer dominate their uses. */
void restore_dominance(Function &function)
{
	DominatorTree dominators(function);

	for (Instruction &value : instructions(function)) {
		AllocaInst *slot = nullptr;

		for (Use &use : make_early_inc_range(value.uses())) {
			if (dominators.dominates(&value, use))
				continue;
			if (!slot) {
				slot = new_slot(function, value.getType());
				IRBuilder<>(isa<PHINode>(value)
						    ? value.getParent()->getFirstNonPHI()
						    : value.getNextNode())
					.CreateStore(&value, slot);
			}
			use.set(IRBuilder<>(cast<Instruction>(use.getUser()))
					.CreateLoad(value.getType(), slot));
		}
	}
}

StoreConditions linearise(const Flow &flow, const Secrets &secrets)
{
	return Lineariser(flow, secrets).run();
}
} // namespace fixedtime
