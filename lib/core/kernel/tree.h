/* SPDX-License-Identifier: MIT */
/* All that processes learn about an interval, in one table that they share. */
#ifndef FT_TREE_H
#define FT_TREE_H

#include "core/pad/rise.h"

#define FT_TREE_SLOTS 1024

struct ft_shared {
	_Alignas(64) struct ft_rise rise;
	_Atomic uint64_t name_hash; /* 0 while the slot is free */
	_Atomic uint64_t budget_ns; /* the one that the rungs are counted from */
	_Atomic uint64_t overtimes;

	/* Python: the work has let go of the GIL this often, and has let other greenlets run. */
	_Atomic uint8_t releases;
	atomic_bool switches;

	/* Under until = reply. */
	atomic_bool warned_of_unheld;
	_Atomic uint64_t held_by_children; /* replies, each in its parent's place */
};

struct ft_tree {
	_Atomic uint64_t policy_hash;
	int id; /* of its System V segment; or -1 if only forks share it */
	struct ft_shared slots[FT_TREE_SLOTS];
};

/*
 * The table of this user's running processes under the policy at the absolute @path. With
 * no @path, a new one for this process and its forks. NULL, with the error set, on failure.
 */
struct ft_tree *ft_tree_join(const char *path);

/* For "fixedtime status": another process's table, to read; or NULL. */
struct ft_tree *ft_tree_visit(int id, uint64_t policy_hash);

void ft_tree_leave(struct ft_tree *tree);

struct ft_shared *ft_tree_slot(struct ft_tree *tree, const char *name);

#endif
