// SPDX-License-Identifier: MIT
/* The entry point that Clang loads with -fpass-plugin. */
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>

#include "interval.hpp"
#include "marks.hpp"

namespace fixedtime
{
/* Runs before the optimiser, while the code still has the shape of its source. */
struct ApplyMarks : PassInfoMixin<ApplyMarks> {
	PreservedAnalyses run(Module &module, ModuleAnalysisManager &)
	{
		Marks marks = take_marks(module);

		for (Function *function : marks.traces)
			refuse(*function, "FIXED_TIME_CONSTANT_TRACE is not supported");
		for (Function *function : marks.intervals)
			wrap_in_interval(*function);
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
}
} // namespace fixedtime

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo()
{
	return { LLVM_PLUGIN_API_VERSION, "fixedtime", LLVM_VERSION_STRING, fixedtime::add_passes };
}
