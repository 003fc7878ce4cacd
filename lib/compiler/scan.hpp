// SPDX-License-Identifier: MIT
/* Loads and stores that touch the same memory whatever their secret address or condition. */
#ifndef FT_SCAN_HPP
#define FT_SCAN_HPP

#include <optional>

#include <llvm/IR/IRBuilder.h>

#include "secrets.hpp"

namespace fixedtime
{
constexpr uint64_t LARGEST_TABLE = 16384;

/* The array that a secret address lies in. */
struct Table {
	WeakTrackingVH start; /* public */
	uint64_t size;
	uint64_t step; /* the address is a multiple of this from the start */
};

/* Reports a compile error where it finds none. May add instructions, but no blocks. */
std::optional<Table> find_table(Instruction &access, const Secrets &secrets);

void scan_load(LoadInst &load, const Table &table);

/* @condition: whether to store at all. Without a table, the address is public. */
void scan_store(StoreInst &store, const Table *table, Value *condition);

/*
 * Emits, before @builder's instruction, "for (i = 0; i < end; i += step) value =
 * body(i, value)", and returns the last value.
 */
Value *repeat(IRBuilder<> &builder, Value *end, uint64_t step, Value *value,
	      function_ref<Value *(Value *, Value *)> body);
} // namespace fixedtime

#endif
