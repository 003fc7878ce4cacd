// SPDX-License-Identifier: MIT
/*
 * FIXED_TIME: puts a function's body behind a call between begin and end.
 * Calls placed around the body itself would not do, since the optimiser is
 * free to move arithmetic across them.
 */
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "compat.hpp"
#include "interval.hpp"
#include "marks.hpp"

namespace fixedtime
{
static constexpr size_t LONGEST_NAME = 63;
static constexpr unsigned CALL_WORDS = 2; /* struct fixed_time_plugin_call */
static constexpr unsigned VA_LIST_WORDS = 3;

static std::string take_text(char *text)
{
	std::string copy = text ? text : "";

	free(text);
	return copy;
}

static std::string without_template_arguments(StringRef name)
{
	std::string plain;
	int depth = 0;

	for (char letter : name) {
		depth += letter == '<';
		if (!depth)
			plain += letter;
		depth -= letter == '>' && depth;
	}
	return plain;
}

/* In C++, the qualified name: overloads and instances of a template share an interval. */
static std::string interval_name(const Function &function)
{
	std::string symbol = function.getName().split(".__uniq.").first.str();
	ItaniumPartialDemangler parts;

	if (symbol.rfind("_Z", 0) || parts.partialDemangle(symbol.c_str()))
		return symbol;

	std::string scope = take_text(parts.getFunctionDeclContextName(nullptr, nullptr));
	std::string name = take_text(parts.getFunctionBaseName(nullptr, nullptr));

	scope = without_template_arguments(scope);
	return scope.empty() ? name : scope + "::" + name;
}

static bool can_wrap(Function &work, const std::string &name)
{
	if (work.hasFnAttribute(Attribute::Naked) || work.doesNotReturn()) {
		refuse(work, "FIXED_TIME needs a function that returns, and is not naked");
		return false;
	}
	if (name.size() > LONGEST_NAME) {
		refuse(work, "the interval's name \"" + name + "\" is over " + Twine(LONGEST_NAME) +
				     " bytes; put FIXED_TIME on a function with a shorter one");
		return false;
	}
	for (Instruction &instruction : instructions(work)) {
		auto *call = dyn_cast<CallBase>(&instruction);
		const Function *callee = call ? call->getCalledFunction() : nullptr;

		if (callee && callee->doesNotReturn() && callee->getName().contains("longjmp") &&
		    !work.callsFunctionThatReturnsTwice()) {
			refuse(*call,
			       "this longjmp would leave the interval unpadded; return an error value");
			return false;
		}
		if (callee && callee->getIntrinsicID() == Intrinsic::coro_id) {
			refuse(work,
			       "FIXED_TIME cannot span a coroutine's suspensions; put it on a function that the coroutine calls");
			return false;
		}
	}
	return true;
}

/* Makes the function that callers will reach, with the name and the linkage of @work. */
static Function *take_place_of(Function &work)
{
	Function *wrapper =
		Function::Create(work.getFunctionType(), work.getLinkage(), "", work.getParent());

	allow_side_effects(work);
	work.removeFnAttr(Attribute::AlwaysInline);
	work.removeFnAttr(Attribute::NoUnwind);
	work.addFnAttr(Attribute::NoInline);
	wrapper->copyAttributesFrom(&work);
	wrapper->setComdat(work.getComdat());
	wrapper->takeName(&work);
	work.replaceUsesWithIf(wrapper, [](Use &use) { return !isa<BlockAddress>(use.getUser()); });

	/* The types that control-flow integrity checks go with the address that callers see. */
	wrapper->copyMetadata(&work, 0);
	wrapper->setSubprogram(nullptr);

	work.setName(wrapper->getName() + ".work");
	work.setLinkage(GlobalValue::InternalLinkage);
	return wrapper;
}

/*
 * An effect that the optimiser cannot see through keeps the call in its place
 * even if the work is pure. It may throw, as may a C++ callback under C code.
 */
static void make_opaque(Function &work)
{
	IRBuilder<> builder(&*work.getEntryBlock().getFirstInsertionPt());
	FunctionType *type = FunctionType::get(builder.getVoidTy(), false);

	builder.CreateCall(
		InlineAsm::get(type, "", "~{memory}", true, false, InlineAsm::AD_ATT, true));
	appendToCompilerUsed(*work.getParent(), { &work });
}

/* Variable arguments cannot be passed on, so the work gets one: the wrapper's va_list. */
static Value *forward_va_list(IRBuilder<> &builder, Function &work)
{
	Module &module = *work.getParent();
	Value *list = builder.CreateAlloca(builder.getInt64Ty(), builder.getInt32(VA_LIST_WORDS));

	list = pointer_to(builder, builder.getInt8Ty(), list);
	builder.CreateCall(va_intrinsic(module, Intrinsic::vastart), list);
	for (Instruction &instruction : instructions(work)) {
		if (auto *start = dyn_cast<VAStartInst>(&instruction)) {
			IRBuilder<> after(start->getNextNode());
			Value *original = after.CreateVAArg(start->getArgList(), list->getType());

			after.CreateCall(va_intrinsic(module, Intrinsic::vacopy),
					 { start->getArgList(), original });
		}
	}
	return list;
}

static void call_inside_interval(Function &wrapper, Function &work, const std::string &name)
{
	Module &module = *wrapper.getParent();
	LLVMContext &context = module.getContext();
	Function *enter = module.getFunction("fixed_time_plugin_enter");
	Function *leave = module.getFunction("fixed_time_plugin_leave");
	IRBuilder<> builder(BasicBlock::Create(context, "entry", &wrapper));
	BasicBlock *returned = BasicBlock::Create(context, "returned", &wrapper);
	BasicBlock *unwound = BasicBlock::Create(context, "unwound", &wrapper);
	Type *pointer = PointerType::getUnqual(builder.getInt8Ty());
	auto *interval = new GlobalVariable(module, pointer, false, GlobalValue::InternalLinkage,
					    Constant::getNullValue(pointer),
					    wrapper.getName() + ".interval");
	Value *call = builder.CreatePointerCast(
		builder.CreateAlloca(pointer, builder.getInt32(CALL_WORDS)),
		enter->getArg(0)->getType());
	Value *text = builder.CreateGlobalStringPtr(name);
	SmallVector<Value *, 8> arguments(make_pointer_range(wrapper.args()));

	if (work.isVarArg())
		arguments.push_back(forward_va_list(builder, work));
	builder.CreateCall(
		enter,
		{ call, text, builder.CreatePointerCast(interval, enter->getArg(2)->getType()) });

	InvokeInst *result = builder.CreateInvoke(&work, returned, unwound, arguments);

	result->setCallingConv(work.getCallingConv());
	result->setAttributes(work.getAttributes().removeFnAttributes(context));

	builder.SetInsertPoint(returned);
	builder.CreateCall(leave, { call, text });
	builder.CreateRet(result->getType()->isVoidTy() ? nullptr : result);

	builder.SetInsertPoint(unwound);

	LandingPadInst *exception =
		builder.CreateLandingPad(StructType::get(pointer, builder.getInt32Ty()), 0);
	FunctionCallee cleanups = module.getOrInsertFunction(
		"__gcc_personality_v0", FunctionType::get(builder.getInt32Ty(), true));

	exception->setCleanup(true);
	builder.CreateCall(leave, { call, text });
	builder.CreateResume(exception);
	wrapper.setPersonalityFn(cast<Constant>(cleanups.getCallee()));
}

void wrap_in_interval(Function &work)
{
	std::string name = interval_name(work);

	if (!can_wrap(work, name))
		return;

	Function *wrapper = take_place_of(work);

	make_opaque(work);
	call_inside_interval(*wrapper, work, name);
}
} // namespace fixedtime
