// SPDX-License-Identifier: MIT
/*
 * Finds the table that a policy's processes share.
 *
 * A server may close every descriptor and clear its environment before an exec, so the
 * child could inherit neither. A System V segment needs neither. It is marked for removal
 * as it is made, and Linux lets others attach it until the last process has gone.
 */
#include <sys/mman.h>
#include <sys/shm.h>

#include "core/base/os.h"
#include "tree.h"

#define OWNER_ONLY 0600

/* FNV-1a, and never 0. Only the policy's author chooses what is hashed. */
static uint64_t hash(const char *text)
{
	uint64_t value = 0xcbf29ce484222325;

	while (*text)
		value = (value ^ (unsigned char)*text++) * 0x100000001b3;
	return value ?: 1;
}

static struct ft_tree *attach(long id, int flags)
{
	long address = ft_syscall(SYS_shmat, id, NULL, flags);

	return address > 0 ? (struct ft_tree *)address : NULL;
}

static struct ft_tree *attach_if_for(long id, uint64_t policy_hash, int flags)
{
	struct ft_tree *tree = attach(id, flags);

	if (!tree || tree->policy_hash == policy_hash)
		return tree;
	ft_tree_leave(tree);
	return NULL;
}

/* Another user's segment would let that user reset the rungs, and watch them. */
static struct ft_tree *find(uint64_t policy_hash)
{
	struct shm_info all;
	long last = ft_syscall(SYS_shmctl, 0, SHM_INFO, &all), user = ft_syscall(SYS_geteuid);
	struct ft_tree *tree = NULL;

	for (long place = 0; place <= last && !tree; place++) {
		struct shmid_ds segment = { 0 };
		long id = ft_syscall(SYS_shmctl, place, SHM_STAT, &segment);

		if (id >= 0 && segment.shm_segsz == sizeof(*tree) &&
		    segment.shm_perm.cuid == user && segment.shm_perm.uid == user &&
		    (segment.shm_perm.mode & 0777) == OWNER_ONLY)
			tree = attach_if_for(id, policy_hash, 0);
	}
	return tree;
}

static struct ft_tree *create(uint64_t policy_hash)
{
	long id = ft_syscall(SYS_shmget, IPC_PRIVATE, sizeof(struct ft_tree), OWNER_ONLY);
	struct ft_tree *tree;

	if (id < 0)
		return NULL;
	tree = attach(id, 0);
	ft_syscall(SYS_shmctl, id, IPC_RMID, NULL);
	if (tree) {
		tree->id = (int)id;
		tree->policy_hash = policy_hash;
	}
	return tree;
}

struct ft_tree *ft_tree_join(const char *path)
{
	struct ft_tree *tree = path ? find(hash(path)) ?: create(hash(path)) : NULL;

	if (!tree && (tree = ft_os_map(sizeof(*tree), MAP_SHARED)))
		tree->id = -1;
	return tree;
}

struct ft_tree *ft_tree_visit(int id, uint64_t policy_hash)
{
	struct shmid_ds segment = { 0 };

	ft_syscall(SYS_shmctl, id, IPC_STAT, &segment);
	return segment.shm_segsz == sizeof(struct ft_tree)
		       ? attach_if_for(id, policy_hash, SHM_RDONLY)
		       : NULL;
}

/* This detaches a segment too. */
void ft_tree_leave(struct ft_tree *tree)
{
	munmap(tree, sizeof(*tree));
}

/* Should edits ever fill the table, a name shares another's slot, whose misses only add to its own. */
struct ft_shared *ft_tree_slot(struct ft_tree *tree, const char *name)
{
	uint64_t wanted = hash(name);

	for (size_t place = 0; place < FT_TREE_SLOTS; place++) {
		uint64_t found = 0;

		if (atomic_compare_exchange_strong(&tree->slots[place].name_hash, &found, wanted) ||
		    found == wanted)
			return &tree->slots[place];
	}
	return &tree->slots[wanted % FT_TREE_SLOTS];
}
