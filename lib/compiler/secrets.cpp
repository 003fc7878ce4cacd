// SPDX-License-Identifier: MIT
/*
 * Follows secrets through a function that calls no other. Memory is secret an
 * object at a time, for the whole function. A value is not secret merely for
 * being computed under a secret condition, since that code will always run: so
 * the counter of a loop inside a secret "if" stays public.
 */
#include <map>

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "secrets.hpp"

namespace fixedtime
{
Secrets::Secrets(const Flow &flow, const SmallPtrSetImpl<const Value *> &parameters) : flow(flow)
{
	for (const Instruction &instruction : instructions(flow.function)) {
		if (!isa<StoreInst>(instruction) && !isa<PtrToIntInst>(instruction))
			continue;
		if (const Value *kept = instruction.getOperand(0); kept->getType()->isPointerTy())
			for (const Value *object : objects_of(kept))
				escaped.insert(object);
	}
	for (const Argument &parameter : flow.function.args()) {
		if (parameters.count(&parameter) && parameter.getType()->isPointerTy())
			mark_memory(&parameter);
		else if (parameters.count(&parameter))
			values.insert(&parameter);
	}

	size_t known;

	do {
		known = values.size() + memory.size();
		for (const BasicBlock *block : flow.order)
			for (const Instruction &instruction : *block)
				follow(instruction);
	} while (known != values.size() + memory.size());
}

/* The function itself stands for all memory that a loaded pointer may reach. */
Secrets::Objects Secrets::objects_of(const Value *pointer) const
{
	Objects objects;

	getUnderlyingObjects(pointer, objects, nullptr, 0);
	erase_if(objects, [](const Value *object) { return isa<ConstantData>(object); });
	for (const Value *&object : objects) {
		auto *global = dyn_cast<GlobalVariable>(object);

		if (global && global->isConstant())
			continue;
		if (escaped.count(object) || !isa<AllocaInst, Argument, GlobalVariable>(object))
			object = &flow.function;
	}
	return objects;
}

bool Secrets::points_to_secret(const Value *pointer) const
{
	return any_of(objects_of(pointer),
		      [&](const Value *object) { return memory.count(object); });
}

void Secrets::mark_memory(const Value *pointer)
{
	for (const Value *object : objects_of(pointer))
		memory.insert(object);
}

/*
 * Walks the two sides of a secret branch in step until they meet. Each open
 * path carries a label; a block that two labels reach is a join.
 */
void Secrets::follow_branch(const BranchInst &branch)
{
	const BasicBlock *start = branch.getParent();
	std::map<unsigned, const BasicBlock *> open;
	auto reach = [&](const BasicBlock *block, const BasicBlock *label) {
		auto [entry, is_new] = open.emplace(flow.position.lookup(block), label);

		if (!is_new && entry->second != label)
			joins.insert(block);
	};

	for (const BasicBlock *side : successors(start))
		reach(side, side);
	while (open.size() > 1) {
		const BasicBlock *block = flow.order[open.begin()->first];
		const BasicBlock *label = joins.count(block) ? block : open.begin()->second;
		const Loop *loop = flow.loops.getLoopFor(block);

		open.erase(open.begin());
		predicated.insert(block);
		if (!flow.is_latch(block)) {
			for (const BasicBlock *next : successors(block))
				reach(next, label);
		} else if (loop->contains(start)) {
			/* One path goes round again, and another has left. */
			SmallVector<BasicBlock *, 4> ways_out;

			exits.try_emplace(loop, &branch);
			predicated.insert(loop->block_begin(), loop->block_end());
			loop->getUniqueExitBlocks(ways_out);
			for (const BasicBlock *way_out : ways_out) {
				joins.insert(way_out);
				reach(way_out, way_out);
			}
		}
	}
}

void Secrets::follow(const Instruction &instruction)
{
	const BasicBlock *block = instruction.getParent();
	bool secret =
		any_of(instruction.operands(), [&](const Value *value) { return has(value); });

	if (auto *branch = dyn_cast<BranchInst>(&instruction)) {
		if (secret && values.insert(branch).second)
			follow_branch(*branch);
	} else if (auto *store = dyn_cast<StoreInst>(&instruction)) {
		if (secret || is_predicated(block))
			mark_memory(store->getPointerOperand());
	} else if (auto *fill = dyn_cast<MemIntrinsic>(&instruction)) {
		auto *copy = dyn_cast<MemTransferInst>(fill);

		if (secret || is_predicated(block) || (copy && points_to_secret(copy->getSource())))
			mark_memory(fill->getDest());
	} else if (auto *load = dyn_cast<LoadInst>(&instruction)) {
		if (secret || points_to_secret(load->getPointerOperand()))
			values.insert(load);
	} else if (secret || (isa<PHINode>(instruction) && is_join(block))) {
		values.insert(&instruction);
	}
}
} // namespace fixedtime
