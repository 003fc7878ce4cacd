// SPDX-License-Identifier: MIT
/* Reads a policy file that no other user can write, and lists it in canonical form. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/os.h"
#include "key_budgets.h"
#include "policy.h"

/* Whoever can write the file can shorten a budget. The group bits also show a POSIX ACL. */
static int check_file(const char *path, const struct stat *file, uid_t owner)
{
	if (!S_ISREG(file->st_mode))
		return ft_fail(EINVAL, "%s: not a regular file; name a policy file", path);
	if (file->st_mode & (S_IWGRP | S_IWOTH))
		return ft_fail(EPERM,
			       "%s: the policy is writable by other users; run chmod go-w on it",
			       path);
	if (file->st_uid && file->st_uid != owner && file->st_uid != geteuid())
		return ft_fail(
			EPERM,
			"%s: the policy is writable by its owner, user %u; chown it to root or to user %u",
			path, file->st_uid, geteuid());
	if (file->st_size > FT_MAX_POLICY_SIZE)
		return ft_fail(EINVAL, "%s: larger than the limit of %d bytes; split the policy",
			       path, FT_MAX_POLICY_SIZE);
	return 0;
}

static int read_text(int fd, const char *path, struct ft_policy *policy)
{
	size_t size = (size_t)policy->file.st_size, filled = 0;
	ssize_t count;

	/* Asks for one byte too many, to notice a file that has grown. */
	while (filled <= size &&
	       (count = TEMP_FAILURE_RETRY(read(fd, policy->text + filled, size + 1 - filled)))) {
		if (count < 0)
			return ft_fail(EIO, "%s: %s", path, ft_strerror(errno));
		filled += (size_t)count;
	}
	return filled == size ? 0
			      : ft_fail(EAGAIN, "%s: changed while it was read; try again", path);
}

int ft_policy_read(const char *path, uid_t owner, bool need_budgets, struct ft_policy **out)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), error;
	struct ft_policy *policy;
	struct stat file;
	size_t size;

	if (fd < 0 || fstat(fd, &file)) {
		error = errno;
		error = ft_fail(error, "%s: cannot read the policy: %s", path, ft_strerror(error));
		goto out_close;
	}
	error = check_file(path, &file, owner);
	if (error)
		goto out_close;

	size = sizeof(*policy) + (size_t)file.st_size + 1;
	policy = ft_os_map(size, MAP_PRIVATE);
	if (!policy) {
		error = -ENOMEM;
		goto out_close;
	}
	policy->mapped_size = size;
	policy->file = file;
	error = read_text(fd, path, policy);
	if (!error)
		error = ft_policy_parse(policy, (size_t)file.st_size, path);
	if (!error && need_budgets)
		error = ft_policy_check_budgets(policy, path);
	if (error)
		ft_policy_free(policy);
	else
		*out = policy;
out_close:
	if (fd >= 0)
		close(fd);
	return error;
}

void ft_policy_free(struct ft_policy *policy)
{
	munmap(policy, policy->mapped_size);
}

static void walk_section(const struct ft_policy *policy, const struct ft_section *section,
			 ft_policy_visitor *visit)
{
	visit(section->name, NULL, NULL, section->line);
	for (size_t i = 0; i < policy->hook_count; i++) {
		const struct ft_hook *hook = &policy->hooks[i];

		if (hook->section == section->name)
			visit(section->name, hook->is_preset ? "preset" : "hook", hook->text,
			      hook->line);
	}
	for (int key = 0; key < FT_KEY_COUNT; key++) {
		const char *text = section->text[key];
		char formatted[2 * FT_MAX_LINE] = "";
		struct ft_key_budgets budgets;

		if (ft_keys[key].type == FT_VALUE_HOOK ||
		    (ft_keys[key].mode && ft_keys[key].mode != section->value[FT_KEY_MODE]))
			continue;
		if (key == FT_KEY_UNTIL && !section->key_line[FT_KEY_HOOK] &&
		    !section->key_line[FT_KEY_PRESET])
			continue;
		if (ft_keys[key].type == FT_VALUE_KEY_BUDGETS) {
			if (text && !ft_key_budgets_parse(text, &budgets))
				ft_key_budgets_format(&budgets, formatted, sizeof(formatted));
			text = formatted;
		} else if (ft_keys[key].type != FT_VALUE_TEXT &&
			   ft_keys[key].type != FT_VALUE_SECTION) {
			if (section->value[key] || ft_keys[key].type == FT_VALUE_CHOICE)
				ft_value_format(key, section->value[key], formatted,
						sizeof(formatted));
			text = formatted;
		}
		if (text && *text)
			visit(section->name, ft_keys[key].name, text, section->key_line[key]);
	}
}

int ft_policy_walk(const char *path, bool need_budgets, ft_policy_visitor *visit)
{
	struct ft_policy *policy = NULL;
	int error = ft_policy_read(path, 0, need_budgets, &policy);

	if (!policy)
		return error;
	for (size_t i = 0; i < policy->section_count; i++)
		walk_section(policy, &policy->sections[i], visit);
	ft_policy_free(policy);
	return 0;
}
