// SPDX-License-Identifier: MIT
/*
 * FIXED_TIME_CONSTANT_TRACE: decides what each instruction needs, or refuses
 * it, and runs the steps of the conversion. Nothing here is trusted: "fixedtime
 * audit" checks the machine code that comes out.
 */
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "compat.hpp"
#include "divide.hpp"
#include "linearise.hpp"
#include "prepare.hpp"
#include "scan.hpp"
#include "select.hpp"
#include "simplify.hpp"
#include "trace.hpp"

namespace fixedtime
{
static std::string objection_to_call(const CallBase &call, bool secret, bool predicated)
{
	const Function *callee = call.getCalledFunction();

	if (isa<MemIntrinsic>(call)) {
		if (secret || predicated)
			return "a secret sets the length of this copy or fill, or governs a memmove; write a loop with a public bound";
		return "";
	}
	if (is_own_assembly(call))
		return "";
	if (call.isInlineAsm())
		return predicated || secret || call.arg_size()
			       ? "inline assembly cannot be converted; write it in C"
			       : "";
	if (!callee)
		return "an indirect call cannot be converted; call the function by name";
	if (!callee->isIntrinsic())
		return "the call to " + demangle(callee->getName().str()) +
		       " cannot be converted; define the function in this file, or move the call out";
	if (!callee->doesNotAccessMemory() || !isa<CallInst>(call))
		return callee->getName().str() + " has side effects, and cannot be converted";
	return "";
}

static bool computes_in_floating_point(const Instruction &instruction)
{
	auto is_float = [](const Value *value) { return value->getType()->isFPOrFPVectorTy(); };

	return !isa<LoadInst, StoreInst, PHINode, SelectInst, BitCastInst, ReturnInst>(
		       instruction) &&
	       (is_float(&instruction) || any_of(instruction.operands(), is_float));
}

/* Why @instruction cannot be converted; empty if it can. */
static std::string objection(const Instruction &instruction, const Secrets &secrets)
{
	auto is_secret = [&](const Value *value) { return secrets.has(value); };
	bool secret = any_of(instruction.operands(), is_secret);
	bool predicated = secrets.is_predicated(instruction.getParent());
	const Value *address = getLoadStorePointerOperand(&instruction);

	if (secret && computes_in_floating_point(instruction))
		return "the time of floating-point arithmetic depends on its secret operand; use integers";
	if (auto *fill = dyn_cast<MemSetInst>(&instruction))
		secret = is_secret(fill->getLength());
	if (auto *call = dyn_cast<CallBase>(&instruction))
		return objection_to_call(*call, secret, predicated);
	if (secret && instruction.isIntDivRem() && !easy_divisor(instruction))
		return "the time of a division depends on its secret operand; divide by a positive constant";
	if ((instruction.isVolatile() || instruction.isAtomic()) &&
	    (!address || predicated || is_secret(address)))
		return "a volatile or atomic access cannot be repeated or skipped; use a plain variable";
	if (auto *local = dyn_cast<AllocaInst>(&instruction); local && !local->isStaticAlloca())
		return "an array of variable length cannot be converted; give it a constant size";
	if (predicated && instruction.isTerminator() && !isa<BranchInst>(instruction))
		return "a secret decides whether the function ends here; return an error value";
	if (isa<ExtractElementInst, InsertElementInst>(instruction) &&
	    is_secret(instruction.getOperand(instruction.getNumOperands() - 1)))
		return "a secret indexes a vector; index an array";
	return "";
}

/* Refuses the control flow that Flow cannot bring into shape. */
static bool has_plain_branches(Function &function)
{
	for (BasicBlock &block : function) {
		const Instruction &last = *block.getTerminator();

		if (!isa<BranchInst, ReturnInst, UnreachableInst>(last)) {
			refuse(last,
			       "exceptions and computed jumps cannot be converted; use plain control flow, and define each callee in this file");
			return false;
		}
	}
	return true;
}

static bool can_convert(const Flow &flow, const Secrets &secrets)
{
	/* Terminators last: a trap makes the return objectionable too, but is the line to mend. */
	for (bool terminators : { false, true }) {
		for (const Instruction &instruction : instructions(flow.function)) {
			if (instruction.isTerminator() != terminators)
				continue;
			if (std::string why = objection(instruction, secrets); !why.empty()) {
				refuse(instruction, why);
				return false;
			}
		}
	}
	for (const Loop *loop : flow.loops.getLoopsInPreorder()) {
		if (secrets.exit_of(loop) && !has_public_bound(*loop, flow, secrets)) {
			refuse(*secrets.exit_of(loop),
			       "a secret ends this loop, which has no public bound; add one, as in \"i < 64 && ...\"");
			return false;
		}
	}
	return true;
}

static void rewrite(const Flow &flow, const Secrets &secrets)
{
	SmallVector<Instruction *, 64> accesses, divisions;
	DenseMap<const Instruction *, Table> tables;

	for (Instruction &instruction : instructions(flow.function)) {
		const Value *address = getLoadStorePointerOperand(&instruction);
		bool predicated = secrets.is_predicated(instruction.getParent());

		if (predicated)
			instruction.dropPoisonGeneratingFlags();
		if (instruction.isIntDivRem() && secrets.has(&instruction))
			divisions.push_back(&instruction);
		else if (instruction.isIntDivRem() && predicated)
			defuse_division(instruction);
		if (address)
			accesses.push_back(&instruction);
		if (address && secrets.has(address)) {
			std::optional<Table> table = find_table(instruction, secrets);

			if (!table)
				return;
			tables[&instruction] = *table;
		}
	}

	StoreConditions conditions = linearise(flow, secrets);

	for (Instruction *access : accesses) {
		auto found = tables.find(access);
		const Table *table = found == tables.end() ? nullptr : &found->second;
		auto *store = dyn_cast<StoreInst>(access);

		if (store && conditions.count(store))
			scan_store(*store, table, conditions[store]);
		else if (store && table)
			scan_store(*store, table, ConstantInt::getTrue(store->getContext()));
		else if (table)
			scan_load(*cast<LoadInst>(access), *table);
	}
	for (Instruction *division : divisions)
		divide_by_multiplying(*division);
	restore_dominance(flow.function);
}

void convert_to_constant_trace(Function &function, const Marks &marks,
			       FunctionAnalysisManager &analyses)
{
	if (none_of(function.args(), [&](Argument &one) { return marks.secrets.count(&one); }))
		return refuse(function, "no parameter is secret; mark one with FIXED_TIME_SECRET");

	/* The audit needs the function whole, under its name and with all its parameters. */
	function.removeFnAttr(Attribute::OptimizeNone);
	function.removeFnAttr(Attribute::AlwaysInline);
	function.addFnAttr(Attribute::NoInline);
	function.addFnAttr("no-jump-tables", "true");
	function.addFnAttr(CONVERTED);
	appendToCompilerUsed(*function.getParent(), { &function });

	simplify(function, analyses);
	if (!has_plain_branches(function))
		return;
	for (;;) {
		Flow flow(function);

		if (const Instruction *jump = flow.irreducible_jump())
			return refuse(*jump,
				      "this loop is entered in its middle; give it one entry");

		Secrets secrets(flow, marks.secrets);

		if (expand_block_operation(flow, secrets) || absorb_way_out(flow, secrets) ||
		    infer_bound(flow, secrets, analyses))
			continue;
		if (!can_convert(flow, secrets))
			return;
		rewrite(flow, secrets);
		break;
	}
	if (verifyFunction(function, &errs()))
		report_fatal_error("the fixedtime plugin made invalid code; please report this");
	analyses.invalidate(function, PreservedAnalyses::none());
	sroa_pass().run(function, analyses);
	harden_choices(function);
}
} // namespace fixedtime
