// SPDX-License-Identifier: MIT
/* Finds the marks of <fixedtime_attribute.h> in a module, and reports errors about them. */
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "marks.hpp"

namespace fixedtime
{
static constexpr StringLiteral INTERVAL_MARK = "fixedtime.interval";
static constexpr StringLiteral TRACE_MARK = "fixedtime.trace";
static constexpr StringLiteral SECRET_MARK = "fixedtime.secret";
static constexpr StringLiteral MISPLACED_SECRET =
	"FIXED_TIME_SECRET belongs on an integer or pointer parameter of a FIXED_TIME_CONSTANT_TRACE function";

void refuse(const Function &function, const Twine &message)
{
	function.getContext().diagnose(
		DiagnosticInfoUnsupported(function, message, function.getSubprogram()));
}

void refuse(const Instruction &instruction, const Twine &message)
{
	const Function &function = *instruction.getFunction();
	const DebugLoc &place = instruction.getDebugLoc();

	if (place && place.getLine())
		function.getContext().diagnose(DiagnosticInfoUnsupported(function, message, place));
	else
		refuse(function, message);
}

static StringRef text_of(const Value *pointer)
{
	StringRef text;

	getConstantStringInfo(pointer, text);
	return text;
}

static void remove_guard(Module &module)
{
	std::string text = module.getModuleInlineAsm();
	size_t start;

	while ((start = text.find(".error \"the fixedtime plugin")) != std::string::npos)
		text.erase(start, text.find('\n', start) - start);
	module.setModuleInlineAsm(text);
}

/* An entry is { what is marked, the mark, its file, its line, arguments }. */
static bool take_annotation(Constant &entry, Marks &marks)
{
	auto *function = dyn_cast<Function>(entry.getOperand(0)->stripPointerCasts());
	StringRef mark = text_of(entry.getOperand(1));
	auto misplaced = [&](StringRef message) {
		entry.getContext().emitError(
			text_of(entry.getOperand(2)) + ":" +
			Twine(cast<ConstantInt>(entry.getOperand(3))->getZExtValue()) + ": " +
			message);
	};

	if (mark == SECRET_MARK)
		misplaced(MISPLACED_SECRET);
	else if (mark != INTERVAL_MARK && mark != TRACE_MARK)
		return false;
	else if (!function)
		misplaced("FIXED_TIME and FIXED_TIME_CONSTANT_TRACE belong on a function");
	else if (!function->isDeclaration())
		(mark == TRACE_MARK ? marks.traces : marks.intervals).insert(function);
	return true;
}

static void take_annotations(Module &module, Marks &marks)
{
	GlobalVariable *table = module.getNamedGlobal("llvm.global.annotations");
	SmallVector<Constant *, 8> others;

	if (!table)
		return;
	for (Value *entry : table->getInitializer()->operands())
		if (!take_annotation(*cast<Constant>(entry), marks))
			others.push_back(cast<Constant>(entry));
	if (!others.empty()) {
		auto *type = ArrayType::get(others[0]->getType(), others.size());
		auto *rest = new GlobalVariable(module, type, false, table->getLinkage(),
						ConstantArray::get(type, others));

		rest->setSection(table->getSection());
		rest->takeName(table);
	}
	table->eraseFromParent();
}

/* Clang annotates a parameter's stack slot, just after it stores the parameter there. */
static const Argument *annotated_parameter(const IntrinsicInst &annotation)
{
	const Instruction *before = annotation.getPrevNode();

	while (before && (isa<CastInst>(before) || isa<IntrinsicInst>(before)))
		before = before->getPrevNode();

	auto *store = dyn_cast_or_null<StoreInst>(before);

	if (!store || store->getPointerOperand() != annotation.getOperand(0)->stripPointerCasts())
		return nullptr;

	const Value *value = store->getValueOperand();

	if (auto *widened = dyn_cast<CastInst>(value))
		value = widened->getOperand(0);
	return dyn_cast<Argument>(value);
}

static void take_secrets(Function &function, Marks &marks)
{
	for (Instruction &instruction : make_early_inc_range(instructions(function))) {
		auto *call = dyn_cast<IntrinsicInst>(&instruction);

		if (!call ||
		    (call->getIntrinsicID() != Intrinsic::var_annotation &&
		     call->getIntrinsicID() != Intrinsic::ptr_annotation) ||
		    text_of(call->getOperand(1)) != SECRET_MARK)
			continue;

		const Argument *parameter = annotated_parameter(*call);

		if (parameter && marks.traces.count(&function) && call->use_empty()) {
			marks.secrets.insert(parameter);
			call->eraseFromParent();
		} else {
			refuse(*call, MISPLACED_SECRET);
		}
	}
}

Marks take_marks(Module &module)
{
	Marks marks;

	remove_guard(module);
	take_annotations(module, marks);
	for (Function &function : module) {
		take_secrets(function, marks);
		if (function.getSection() != INTERVAL_MARK)
			continue;
		function.setSection("");
		if (!function.isDeclaration())
			marks.intervals.insert(&function);
	}
	return marks;
}
} // namespace fixedtime
