/* SPDX-License-Identifier: MIT */
/* Keeps the protection in every program that this one starts. */
#ifndef FIXEDTIME_TREE_H
#define FIXEDTIME_TREE_H

#include "patch/file.h"
#include "target.h"

#include <sys/types.h>

/* lineage.c: what a process learns from the one that started it. */

/* It decides what becomes of a next program that cannot load the helper. */
enum ft_role {
	FT_ROLE_COMMAND, /* what "fixedtime run" started, or a program that it wraps */
	FT_ROLE_LAUNCHED, /* any other, while the protected program is yet to be seen */
	FT_ROLE_SERVED, /* the protected program, and whatever it starts */
	FT_ROLE_COUNT,
};

struct ft_lineage {
	bool is_inherited; /* a helper above has accepted the policy */
	bool is_heard; /* its standard error is the tree's, so no script is reading it */
	const char *policy; /* absolute */
	const char *folder; /* where the tree began, which relative paths count from */
	const struct ft_hook *hooks; /* enough to tell whom the policy is meant for */
	size_t hook_count;
};

extern struct ft_lineage ft_lineage;

/* Fills in ft_lineage, but for the hooks if nothing is inherited. */
void ft_lineage_read(int argc, char **argv);

/* Settles the hooks that the next programs will learn of. */
void ft_lineage_pass_on(const struct ft_hook *hooks, size_t count);

/* Says that this process is one that the policy is meant for. */
void ft_tree_serve(void);

/* The role of a program that this process starts with @argv, and its FIXEDTIME_TREE= entry. */
enum ft_role ft_lineage_next_role(const char *const *argv);
const char *ft_lineage_entry(enum ft_role role);

/* dropin.c: stops a service whose outdated drop-in would get it killed later. False with none. */
bool ft_dropin_check(void);

/* identity.c */

struct ft_identity {
	id_t uid, euid, gid, egid;
};

struct ft_identity ft_identity_read(void);
pid_t ft_identity_pid(void);

/* carry.c: the variables. */

/* Remembers LD_PRELOAD and FIXEDTIME_*. */
void ft_carry_start(void);

/* Removes from environ what the helper above has added, so the program sees what it was given. */
void ft_carry_hide(void);

/* From now on children get this NAME=value, which must last, whatever they are given. */
void ft_carry(const char *entry);

/* The remembered value of a FIXEDTIME_ variable, or NULL. */
const char *ft_carried(const char *name);

/* The helper's own file, by an absolute path. */
const char *ft_helper_path(void);

/* How many bytes either of the next two needs at @memory. */
size_t ft_carry_size(const char *const *given);

/* @given, with whatever it lacks for the next program to be protected. */
const char *const *ft_carry_add(const char *const *given, enum ft_role role, void *memory);

/* @given without the helper, of which the next program's loader would complain. */
const char *const *ft_carry_remove(const char *const *given, void *memory);

/* successor.c: the next program. */

struct ft_successor {
	char path[512]; /* behind any #! lines; cut if it is longer */
	const char *obstacle; /* why it cannot load the helper, and the mend; or NULL */
	bool passes_variables; /* its own children can load the helper again */
	bool is_script;
	bool is_in_doubt; /* a security module may keep the helper out, and will not say */
	bool is_named; /* it has, or uses, a function that the policy names */
};

/* False if @path is no program, so that an exec must fail. Safe after vfork(). */
bool ft_successor_read(const char *path, struct ft_successor *out);

/*
 * Whether any blank-separated part of a launcher's @words is a program that the
 * policy names, as a path or in the folders of @search; or a script, if @or_script.
 */
bool ft_successor_may_launch(const char *const *words, const char *search, bool or_script);

/* confinement.c: what SELinux and AppArmor will do to the helper at an exec of @path. */

enum ft_helper_fate { FT_HELPER_KEPT, FT_HELPER_IN_DOUBT, FT_HELPER_DROPPED };

enum ft_helper_fate ft_confinement_foresee(const char *path);

/* exec.c, gate.S */

extern const char ft_gate_exec[];

/* Call it for each object. */
void ft_exec_watch(const struct ft_object *object);

#endif
