// SPDX-License-Identifier: MIT
/* Every difference between LLVM 14 and LLVM 19 that the plugin meets. */
#ifndef FT_COMPAT_HPP
#define FT_COMPAT_HPP

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Scalar/SROA.h>

namespace fixedtime
{
using namespace llvm;

/* Pointers have no element type from LLVM 15 on, and the cast then does nothing. */
inline Value *pointer_to(IRBuilder<> &builder, Type *type, Value *pointer)
{
	return builder.CreatePointerCast(pointer, PointerType::getUnqual(type));
}

inline Function *va_intrinsic(Module &module, Intrinsic::ID id)
{
	SmallVector<Type *, 1> types;

	if (Intrinsic::isOverloaded(id))
		types.push_back(PointerType::getUnqual(Type::getInt8Ty(module.getContext())));
	return Intrinsic::getDeclaration(&module, id, types);
}

inline SROAPass sroa_pass()
{
#if LLVM_VERSION_MAJOR >= 16
	return SROAPass(SROAOptions::PreserveCFG);
#else
	return SROAPass();
#endif
}

/* Withdraws what the const and pure attributes promised. */
inline void allow_side_effects(Function &function)
{
#if LLVM_VERSION_MAJOR >= 16
	function.removeFnAttr(Attribute::Memory);
#else
	function.removeFnAttr(Attribute::ReadNone);
	function.removeFnAttr(Attribute::ReadOnly);
#endif
	function.removeFnAttr(Attribute::WillReturn);
}
} // namespace fixedtime

#endif
