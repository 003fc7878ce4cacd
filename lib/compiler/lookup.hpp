// SPDX-License-Identifier: MIT
/*
 * Reads of a table at a secret index. The conversion leaves a stand-in for each,
 * so that the optimiser can unroll loops and merge reads of one word. Afterwards
 * the reads that are ready together share one pass over their table.
 */
#ifndef FT_LOOKUP_HPP
#define FT_LOOKUP_HPP

#include <llvm/Analysis/AliasAnalysis.h>

#include "scan.hpp"

namespace fixedtime
{
/* The @type at @offset, through a stand-in. Null if no vector pass fits it. */
Value *defer_lookup(IRBuilder<> &builder, const Table &table, Value *offset, Type *type);

/* Replaces every stand-in. */
void serve_lookups(Function &function, AAResults &aliases);
} // namespace fixedtime

#endif
