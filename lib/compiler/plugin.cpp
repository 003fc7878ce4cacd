// SPDX-License-Identifier: MIT
/* The entry point that Clang loads with -fpass-plugin. */
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>

#include "interval.hpp"
#include "lookup.hpp"
#include "marks.hpp"
#include "prepare.hpp"
#include "select.hpp"
#include "trace.hpp"

namespace fixedtime
{
/* Runs before the optimiser, while the code still has the shape of its source. */
struct ApplyMarks : PassInfoMixin<ApplyMarks> {
	PreservedAnalyses run(Module &module, ModuleAnalysisManager &outer)
	{
		Marks marks = take_marks(module);
		auto &analyses =
			outer.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager();

		/* All inlining comes first, so that no body is converted twice. */
		marks.traces.remove_if([&](Function *one) { return !inline_callees(*one, marks); });
		for (Function *function : marks.traces)
			convert_to_constant_trace(*function, marks, analyses);
		for (Function *function : marks.intervals)
			wrap_in_interval(*function);
		return PreservedAnalyses::none();
	}

	static bool isRequired()
	{
		return true;
	}
};

/* Runs after the optimiser, which brings lookups together, and makes new selects of arithmetic. */
struct FinishTraces : PassInfoMixin<FinishTraces> {
	PreservedAnalyses run(Module &module, ModuleAnalysisManager &outer)
	{
		auto &analyses =
			outer.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager();

		for (Function &function : module) {
			if (!function.hasFnAttribute(CONVERTED))
				continue;
			serve_lookups(function, analyses.getResult<AAManager>(function));
			harden_choices(function);
		}
		return PreservedAnalyses::none();
	}

	static bool isRequired()
	{
		return true;
	}
};

static void add_passes(PassBuilder &builder)
{
	builder.registerPipelineStartEPCallback(
		[](ModulePassManager &passes, OptimizationLevel) { passes.addPass(ApplyMarks()); });
	builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, OptimizationLevel) {
		passes.addPass(FinishTraces());
	});
}
} // namespace fixedtime

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo()
{
	return { LLVM_PLUGIN_API_VERSION, "fixedtime", LLVM_VERSION_STRING, fixedtime::add_passes };
}
