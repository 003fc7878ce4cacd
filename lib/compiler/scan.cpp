// SPDX-License-Identifier: MIT
/* Replaces an access at a secret index by a pass over the whole table. */
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>

#include "compat.hpp"
#include "lookup.hpp"
#include "marks.hpp"
#include "scan.hpp"
#include "select.hpp"

namespace fixedtime
{
static const DataLayout &layout_of(const Instruction &instruction)
{
	return instruction.getModule()->getDataLayout();
}

/* The array that the first secret subscript of @element selects from, by its C type. */
static std::optional<Table> subscripted_array(GetElementPtrInst &element, const Secrets &secrets)
{
	SmallVector<Value *, 4> prefix;

	for (Value *index : element.indices()) {
		if (secrets.has(index))
			break;
		prefix.push_back(index);
	}
	if (prefix.empty())
		return std::nullopt;

	Type *outer = element.getSourceElementType();
	Type *array = GetElementPtrInst::getIndexedType(outer, prefix);

	/* An array of 0 or 1 elements is often a flexible member, and longer than its type. */
	if (!array->isArrayTy() || array->getArrayNumElements() < 2)
		return std::nullopt;
	return Table{ IRBuilder<>(&element).CreateGEP(outer, element.getPointerOperand(), prefix),
		      layout_of(element).getTypeAllocSize(array),
		      layout_of(element).getABITypeAlign(array).value() };
}

static std::optional<Table> whole_object(Value *pointer, const DataLayout &layout)
{
	Value *object = getUnderlyingObject(pointer, 0);
	auto *local = dyn_cast<AllocaInst>(object);
	auto *global = dyn_cast<GlobalVariable>(object);
	Type *type = local && !local->isArrayAllocation() ? local->getAllocatedType()
		     : global				  ? global->getValueType()
							  : nullptr;

	if (!type || !type->isSized() || !layout.getTypeAllocSize(type))
		return std::nullopt;
	return Table{ object, layout.getTypeAllocSize(type),
		      object->getPointerAlignment(layout).value() };
}

std::optional<Table> find_table(Instruction &access, const Secrets &secrets)
{
	Value *pointer = getLoadStorePointerOperand(&access);
	std::optional<Table> table;
	unsigned subscripts = 0;
	bool moved = false; /* by pointer arithmetic, which may leave the subscripted row */

	while (secrets.has(pointer) && isa<GetElementPtrInst, BitCastInst>(pointer)) {
		auto *step = cast<Instruction>(pointer);
		auto *element = dyn_cast<GetElementPtrInst>(step);

		pointer = step->getOperand(0);
		if (element && !secrets.has(pointer) && !moved)
			table = subscripted_array(*element, secrets);
		if (element && !isa<ConstantData>(element->getOperand(1)))
			moved = true;
		else if (element)
			moved |= !cast<Constant>(element->getOperand(1))->isNullValue();
		subscripts += element != nullptr;
	}
	if (!subscripts || secrets.has(pointer)) {
		refuse(access,
		       "a secret chooses the pointer here; choose between the values, or index one array");
		return std::nullopt;
	}
	if (!table)
		table = whole_object(pointer, layout_of(access));
	if (!table) {
		refuse(access,
		       "a secret indexes memory of unknown size; index an array type, as in (*table)[i] with \"const uint8_t (*table)[256]\"");
	} else if (table->size > LARGEST_TABLE) {
		refuse(access, "a secret indexes a table of " + Twine(table->size) +
				       " bytes, and at most " + Twine(LARGEST_TABLE) +
				       " are scanned; compute the value or split the table");
		return std::nullopt;
	} else {
		table->step = std::min(table->step, getLoadStoreAlignment(&access).value());
	}
	return table;
}

Value *repeat(IRBuilder<> &builder, Value *end, uint64_t step, Value *value,
	      function_ref<Value *(Value *, Value *)> body)
{
	Instruction *rest = &*builder.GetInsertPoint();
	BasicBlock *before = rest->getParent();
	BasicBlock *test = before->splitBasicBlock(rest, "scan");
	BasicBlock *inside = test->splitBasicBlock(rest, "scan.step");
	BasicBlock *after = inside->splitBasicBlock(rest, "scan.end");

	test->getTerminator()->eraseFromParent();
	builder.SetInsertPoint(test);

	PHINode *index = builder.CreatePHI(end->getType(), 2);
	PHINode *carried = builder.CreatePHI(value->getType(), 2);

	/* The optimiser would turn "<" into "!=", from which the audit learns no bound. */
	Value *tested = isa<Constant>(end) ? index : conceal(builder, index);

	builder.CreateCondBr(builder.CreateICmpULT(tested, end), inside, after);
	inside->getTerminator()->setSuccessor(0, test);
	builder.SetInsertPoint(inside->getTerminator());
	index->addIncoming(ConstantInt::get(end->getType(), 0), before);
	index->addIncoming(builder.CreateAdd(tested, ConstantInt::get(end->getType(), step)),
			   inside);
	carried->addIncoming(value, before);
	carried->addIncoming(body(tested, carried), inside);
	builder.SetInsertPoint(rest);
	return carried;
}

static Value *address_in(IRBuilder<> &builder, const Table &table, Value *offset, Type *type)
{
	Value *bytes = pointer_to(builder, builder.getInt8Ty(), table.start);

	return pointer_to(builder, type, builder.CreateGEP(builder.getInt8Ty(), bytes, offset));
}

static Value *offset_in(IRBuilder<> &builder, const Table &table, Value *pointer)
{
	return builder.CreateSub(builder.CreatePtrToInt(pointer, builder.getInt64Ty()),
				 builder.CreatePtrToInt(table.start, builder.getInt64Ty()));
}

/* Calls @visit with each address at which a @type may lie, and whether it is the one. */
static Value *visit_each(IRBuilder<> &builder, const Table &table, Value *offset, Type *type,
			 function_ref<Value *(Value *address, Value *hit, Value *carried)> visit)
{
	uint64_t size = layout_of(*builder.GetInsertPoint()).getTypeStoreSize(type);
	uint64_t end = size > table.size ? 0 : table.size - size + 1;

	offset = conceal(builder, offset);
	return repeat(builder, builder.getInt64(end), table.step, Constant::getNullValue(type),
		      [&](Value *at, Value *carried) {
			      /* Else the optimiser counts the secret down in place of the index. */
			      Value *hit = builder.CreateICmpEQ(conceal(builder, at), offset);

			      return visit(address_in(builder, table, at, type), hit, carried);
		      });
}

void scan_load(LoadInst &load, const Table &table)
{
	IRBuilder<> builder(&load);
	Type *type = load.getType();
	Value *offset = offset_in(builder, table, load.getPointerOperand());
	auto keep_hit = [&](Value *address, Value *hit, Value *found) {
		return choose(builder, hit, builder.CreateAlignedLoad(type, address, Align(1)),
			      found);
	};
	Value *found = defer_lookup(builder, table, offset, type);

	load.replaceAllUsesWith(found ? found : visit_each(builder, table, offset, type, keep_hit));
	load.eraseFromParent();
}

void scan_store(StoreInst &store, const Table *table, Value *condition)
{
	IRBuilder<> builder(&store);
	Value *value = store.getValueOperand(), *pointer = store.getPointerOperand();
	Align alignment = table ? Align(1) : store.getAlign();
	auto rewrite = [&](Value *address, Value *hit, Value *unused) {
		Value *old = builder.CreateAlignedLoad(value->getType(), address, alignment);

		builder.CreateAlignedStore(
			choose(builder, builder.CreateAnd(hit, condition), value, old), address,
			alignment);
		return unused;
	};

	if (table)
		visit_each(builder, *table, offset_in(builder, *table, pointer), value->getType(),
			   rewrite);
	else
		rewrite(pointer, builder.getTrue(), nullptr);
	store.eraseFromParent();
}
} // namespace fixedtime
