// SPDX-License-Identifier: MIT
/* Leaves stand-ins for secret table reads, and gathers those that one pass can serve. */
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

#include "lookup.hpp"
#include "vector.hpp"

namespace fixedtime
{
/* One that is never replaced stops the build. Its operands are a table, its size and an index. */
static constexpr StringLiteral STAND_IN = ".error \"the fixedtime plugin did not finish\"";

/* How many instructions ahead a read's companions are sought, which bounds the compile time. */
static constexpr unsigned REACH = 1024;

Value *defer_lookup(IRBuilder<> &builder, const Table &table, Value *offset, Type *type)
{
	const Function &function = *builder.GetInsertBlock()->getParent();
	uint64_t size = function.getParent()->getDataLayout().getTypeStoreSize(type);
	uint64_t width = type->isIntegerTy() && size <= table.step
				 ? entry_width(function, table.size, size)
				 : 0;

	if (!width)
		return nullptr;

	Type *entry = builder.getIntNTy(8 * width);
	Value *start = pointer_to(builder, builder.getInt8Ty(), table.start);
	Value *index = builder.CreateTrunc(builder.CreateLShr(offset, Log2_64(width)),
					   builder.getIntNTy(width == 1 ? 8 : 32));
	auto *signature = FunctionType::get(
		entry, { start->getType(), builder.getInt64Ty(), index->getType() }, false);
	CallInst *call = builder.CreateCall(InlineAsm::get(signature, STAND_IN, "=r,r,i,r", false),
					    { start, builder.getInt64(table.size), index });
	Value *shift = builder.CreateShl(builder.CreateAnd(offset, width - 1), 3);

	call->setOnlyReadsMemory();
	call->setOnlyAccessesArgMemory();
	call->setDoesNotThrow();
	call->addFnAttr(Attribute::WillReturn);
	return builder.CreateTrunc(builder.CreateLShr(call, builder.CreateTrunc(shift, entry)),
				   type);
}

static CallInst *as_lookup(Instruction &instruction)
{
	auto *call = dyn_cast<CallInst>(&instruction);
	auto *text = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;

	return text && text->getAsmString() == STAND_IN ? call : nullptr;
}

static Entries entries_of(const CallInst &lookup)
{
	return { lookup.getArgOperand(0),
		 cast<ConstantInt>(lookup.getArgOperand(1))->getZExtValue(),
		 lookup.getType()->getIntegerBitWidth() / 8 };
}

namespace
{
/* Lookups in one table, of which none needs another's result. They are served at the first. */
class Batch
{
      public:
	Batch(CallInst &first, AAResults &aliases);

	SmallVector<CallInst *, 16> lookups;

      private:
	bool is_overwritten(const MemoryLocation &place) const;
	bool collect(Value *value, SmallSetVector<Instruction *, 16> &needed) const;
	void try_to_add(CallInst &lookup);

	AAResults &aliases;
	SmallVector<Instruction *, 16> writes; /* between the first lookup and the candidate */
};

Batch::Batch(CallInst &first, AAResults &aliases) : lookups{ &first }, aliases(aliases)
{
	size_t most = lanes_for(*first.getFunction(), entries_of(first));
	Instruction *next = first.getNextNode();

	for (unsigned seen = 0; next && seen < REACH && lookups.size() < most; seen++) {
		Instruction &instruction = *std::exchange(next, next->getNextNode());

		if (CallInst *lookup = as_lookup(instruction))
			try_to_add(*lookup);
		else if (instruction.mayWriteToMemory())
			writes.push_back(&instruction);
	}
}

bool Batch::is_overwritten(const MemoryLocation &place) const
{
	return any_of(writes, [&](Instruction *write) {
		return isModSet(aliases.getModRefInfo(write, place));
	});
}

/* Adds what must move ahead of the first lookup for @value to be known there, operands first. */
bool Batch::collect(Value *value, SmallSetVector<Instruction *, 16> &needed) const
{
	auto *step = dyn_cast<Instruction>(value);
	auto *load = dyn_cast<LoadInst>(value);

	if (!step || step->getParent() != lookups[0]->getParent() ||
	    step->comesBefore(lookups[0]) || needed.count(step))
		return true;
	if (load ? !load->isSimple() || is_overwritten(MemoryLocation::get(load))
		 : step->mayReadFromMemory() || step->mayHaveSideEffects())
		return false;
	if (!all_of(step->operands(), [&](Value *operand) { return collect(operand, needed); }))
		return false;
	needed.insert(step);
	return true;
}

void Batch::try_to_add(CallInst &lookup)
{
	Entries ours = entries_of(*lookups[0]), its = entries_of(lookup);
	SmallSetVector<Instruction *, 16> needed;

	if (ours.start->stripPointerCasts() != its.start->stripPointerCasts() ||
	    ours.size != its.size || ours.width != its.width ||
	    is_overwritten(MemoryLocation(ours.start, LocationSize::precise(ours.size))) ||
	    !collect(lookup.getArgOperand(2), needed))
		return;
	for (Instruction *step : needed)
		step->moveBefore(lookups[0]);
	/* No later batch meets it there. */
	lookup.setArgOperand(0, ours.start);
	lookup.moveAfter(lookups.back());
	lookups.push_back(&lookup);
}
} // namespace

/* A pass may add a loop, so none is emitted while the alias analysis is still in use. */
void serve_lookups(Function &function, AAResults &aliases)
{
	std::vector<SmallVector<CallInst *, 16>> batches;
	SmallVector<CallInst *, 64> lookups;
	SmallPtrSet<CallInst *, 32> taken;

	for (Instruction &instruction : instructions(function))
		if (CallInst *lookup = as_lookup(instruction))
			lookups.push_back(lookup);
	for (CallInst *lookup : lookups) {
		if (taken.count(lookup))
			continue;
		batches.push_back(Batch(*lookup, aliases).lookups);
		taken.insert(batches.back().begin(), batches.back().end());
	}
	for (ArrayRef<CallInst *> batch : batches) {
		IRBuilder<> builder(batch[0]);
		SmallVector<Value *, 16> indexes;

		for (CallInst *lookup : batch)
			indexes.push_back(builder.CreateFreeze(lookup->getArgOperand(2)));
		for (auto [lookup, found] :
		     zip(batch, read_entries(builder, entries_of(*batch[0]), indexes))) {
			lookup->replaceAllUsesWith(found);
			lookup->eraseFromParent();
		}
	}
}
} // namespace fixedtime
