// SPDX-License-Identifier: MIT
/* Vector passes over a whole table, with the widest shuffles that the function's target has. */
#ifndef FT_VECTOR_HPP
#define FT_VECTOR_HPP

#include <llvm/IR/IRBuilder.h>

namespace fixedtime
{
using namespace llvm;

/* A table of @size bytes, seen as integers of @width bytes. */
struct Entries {
	Value *start;
	uint64_t size, width;
};

/* The width of the entries through which to read an aligned integer, or 0 if none fits. */
uint64_t entry_width(const Function &function, uint64_t table_size, uint64_t integer_size);

/* How many reads one pass can serve. */
unsigned lanes_for(const Function &function, const Entries &table);

/* The entries at up to that many secret @indexes: bytes for a width of 1, else 32-bit integers. */
SmallVector<Value *, 16> read_entries(IRBuilder<> &builder, const Entries &table,
				      ArrayRef<Value *> indexes);
} // namespace fixedtime

#endif
