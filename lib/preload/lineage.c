// SPDX-License-Identifier: MIT
/*
 * FIXEDTIME_TREE, the note that each helper leaves for the next. Its fields are
 * the role with the tree's standard error, the policy, the first folder, and the
 * policy's hooks. With those, a child that cannot read the policy still knows
 * whether it may run without it.
 */
#include "tree.h"

#include <core/policy/policy.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "FIXEDTIME_TREE="
#define SEPARATOR "\x1f"
/* Well under the kernel's limit for one variable, which is 128 KiB. */
#define MAX_HOOKS_SIZE 32768

struct ft_lineage ft_lineage;

static const char *entries[FT_ROLE_COUNT];
static enum ft_role role = FT_ROLE_LAUNCHED;
static pid_t first_pid;
static char **words;
static const char *tree_stderr;

/* Each is a line number, "p" for a preset or "h", and the text. */
static void read_hooks(char *rest)
{
	struct ft_hook *hooks = ft_allocate(FT_MAX_HOOKS * sizeof(*hooks));
	char *field;

	ft_lineage.hooks = hooks;
	while ((field = strsep(&rest, SEPARATOR)) && ft_lineage.hook_count < FT_MAX_HOOKS) {
		unsigned int line = (unsigned int)strtoul(field, &field, 10);

		if (*field)
			hooks[ft_lineage.hook_count++] =
				(struct ft_hook){ .section = "",
						  .text = field + 1,
						  .line = line,
						  .is_preset = *field == 'p' };
	}
}

/* A note about another policy is stale: someone has begun a tree of their own. */
static void read_note(const char *note, const char *named_policy)
{
	char *rest = ft_copy(note, strlen(note));
	const char *digit = strsep(&rest, SEPARATOR), *policy = strsep(&rest, SEPARATOR);
	const char *folder = strsep(&rest, SEPARATOR);

	if (!folder || strcmp(policy, named_policy) != 0)
		return;
	if (*digit >= '0' && *digit < '0' + FT_ROLE_COUNT)
		role = *digit - '0';
	tree_stderr = digit + !!*digit;
	ft_lineage.folder = folder;
	read_hooks(rest);
	ft_lineage.is_inherited = ft_lineage.hook_count > 0;
}

static void compare_stderr(void)
{
	struct stat status = { 0 };
	char own[48];

	fstat(STDERR_FILENO, &status);
	snprintf(own, sizeof(own), ":%lx:%lx", status.st_dev, status.st_ino);
	if (!tree_stderr || !*tree_stderr || role == FT_ROLE_COMMAND)
		tree_stderr = ft_copy(own, strlen(own));
	ft_lineage.is_heard = !strcmp(tree_stderr, own);
}

void ft_lineage_read(int argc, char **argv)
{
	const char *policy = secure_getenv("FIXEDTIME_POLICY");
	const char *note = secure_getenv("FIXEDTIME_TREE"), *main = secure_getenv("FIXEDTIME_MAIN");
	char folder[PATH_MAX];

	if (!getcwd(folder, sizeof(folder)))
		folder[0] = '\0';
	ft_lineage.folder = ft_copy(folder, strlen(folder));
	policy = policy && *policy ? ft_copy(policy, strlen(policy)) : FT_SYSTEM_POLICY;
	ft_lineage.policy = ft_absolute(policy, ft_lineage.folder);
	first_pid = ft_identity_pid();
	if (note)
		read_note(note, ft_lineage.policy);
	if (main && strtol(main, NULL, 10) == first_pid && role != FT_ROLE_SERVED)
		role = FT_ROLE_COMMAND;
	compare_stderr();

	/* Copies, since programs overwrite their arguments with a title. */
	words = ft_allocate((argc + 1) * sizeof(*words));
	for (int i = 1; role == FT_ROLE_COMMAND && i < argc; i++)
		words[i - 1] = ft_copy(argv[i], strlen(argv[i]));
}

void ft_lineage_pass_on(const struct ft_hook *hooks, size_t count)
{
	size_t size = 1, used = 0;
	char *list;

	for (size_t i = 0; i < count; i++)
		size += strlen(hooks[i].text) + sizeof(SEPARATOR "4294967295h");
	list = ft_allocate(size);
	/* With no list, every child must read the policy or stop. */
	for (size_t i = 0; i < count && size <= MAX_HOOKS_SIZE; i++)
		used += snprintf(list + used, size - used, SEPARATOR "%u%c%s", hooks[i].line,
				 hooks[i].is_preset ? 'p' : 'h', hooks[i].text);

	const char *fields = ft_join(ft_join(tree_stderr, SEPARATOR, ft_lineage.policy), SEPARATOR,
				     ft_lineage.folder);

	for (int i = 0; i < FT_ROLE_COUNT; i++) {
		char *entry = ft_join(PREFIX "?", fields, list);

		entry[strlen(PREFIX)] = (char)('0' + i);
		entries[i] = entry;
	}
}

void ft_tree_serve(void)
{
	role = FT_ROLE_SERVED;
}

/*
 * The words begin with the program's name, or with a command line that runs nothing
 * else, as after sh -c. A script that is given "java Main" may try "java -version" first.
 */
static bool runs_only(char *const *word, const char *const *argv)
{
	size_t length = strlen(argv[0]);

	if (strncmp(*word, argv[0], length) != 0)
		return false;
	if ((*word)[length])
		return (*word)[length] == ' ' && !strpbrk(*word, ";&|\n`(");
	return !word[1] || (argv[1] && !strcmp(word[1], argv[1]));
}

/* A wrapper becomes its command, or forks to run one of its own arguments. */
enum ft_role ft_lineage_next_role(const char *const *argv)
{
	if (role != FT_ROLE_COMMAND || ft_identity_pid() == first_pid)
		return role;
	for (char **word = words; argv && argv[0] && *word; word++)
		if (runs_only(word, argv))
			return FT_ROLE_COMMAND;
	return FT_ROLE_LAUNCHED;
}

const char *ft_lineage_entry(enum ft_role next)
{
	return entries[next];
}
