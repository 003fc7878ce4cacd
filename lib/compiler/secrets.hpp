// SPDX-License-Identifier: MIT
/* Which values, memory and blocks of a function depend on its secret parameters. */
#ifndef FT_SECRETS_HPP
#define FT_SECRETS_HPP

#include "flow.hpp"

namespace fixedtime
{
class Secrets
{
      public:
	/* Of a pointer among @parameters, it is the memory behind it that is secret. */
	Secrets(const Flow &flow, const SmallPtrSetImpl<const Value *> &parameters);

	bool has(const Value *value) const
	{
		return values.count(value);
	}

	/* The block will run even when the source would skip it, and must then have no effect. */
	bool is_predicated(const BasicBlock *block) const
	{
		return predicated.count(block);
	}

	/* A secret decides by which edge the block is entered. */
	bool is_join(const BasicBlock *block) const
	{
		return joins.count(block);
	}

	/* A branch by which a secret can end @loop, or null. */
	const Instruction *exit_of(const Loop *loop) const
	{
		return exits.lookup(loop);
	}

      private:
	using Objects = SmallVector<const Value *, 4>;

	Objects objects_of(const Value *pointer) const;
	bool points_to_secret(const Value *pointer) const;
	void mark_memory(const Value *pointer);
	void follow_branch(const BranchInst &branch);
	void follow(const Instruction &instruction);

	const Flow &flow;
	SmallPtrSet<const Value *, 32> values, memory, escaped;
	SmallPtrSet<const BasicBlock *, 32> predicated, joins;
	DenseMap<const Loop *, const Instruction *> exits;
};
} // namespace fixedtime

#endif
