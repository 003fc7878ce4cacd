// SPDX-License-Identifier: MIT
/* Looks at a program that is about to start: can it be protected, and must it be? */
#include "program.h"
#include "tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTES_WITHIN 16384 /* linkers put the build ID in the first page */

static const char is_shut_out[] =
	"cannot read the helper as this user or in this root; install fixedtime where it can, such as under /usr";

static bool has_text(const struct ft_file *file, const char *text)
{
	return memmem(file->bytes, file->size, text, strlen(text) + 1);
}

static bool has_build_id(const struct ft_file *file, const char *hex)
{
	uint8_t id[FT_BUILD_ID_MAX];
	size_t size = 0;

	for (; hex[0] && hex[1] && size < sizeof(id); hex += 2)
		id[size++] = (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	return memmem(file->bytes, file->size < NOTES_WITHIN ? file->size : NOTES_WITHIN, id, size);
}

static bool has_symbol(const struct ft_file *file, const char *name)
{
	return ft_program_is_x86_64(file) && ft_file_mentions(file, name);
}

static bool is_target_in(const struct ft_target *target, const struct ft_file *file,
			 const char *path, const char *started_as)
{
	const char *name = target->library ? basename(target->library) : NULL;

	if (target->build_id && has_build_id(file, target->build_id))
		return true;
	if (!name)
		return false;
	if (!strcmp(name, basename(path)) || !strcmp(name, basename(started_as)) ||
	    (name != target->library && ft_is_same_file(target->library, path)))
		return true;
	/* A program's own function may share its name with any other's. */
	if (!strstr(name, ".so") && !target->locate)
		return false;
	/* Every program has libc, so only the symbol counts there. */
	return (target->symbol && has_symbol(file, target->symbol)) ||
	       (strcmp(name, "libc.so.6") != 0 && !target->locate && has_text(file, name));
}

static bool is_named(const struct ft_file *file, const char *path, const char *started_as)
{
	for (const struct ft_target *target = ft_targets; target; target = target->next)
		if (is_target_in(target, file, path, started_as))
			return true;
	return (ft_hook_kinds & 1U << FT_HOOK_PYTHON &&
		(has_symbol(file, "Py_BytesMain") ||
		 has_symbol(file, "Py_InitializeFromConfig"))) ||
	       (ft_hook_kinds & 1U << FT_HOOK_JAVA && has_symbol(file, "JLI_Launch"));
}

/* The path may be a link, such as /proc/self/exe. */
static void name_file(const char *path, struct ft_successor *out)
{
	int fd = open(path, O_PATH | O_CLOEXEC);
	ssize_t length;
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, out->path, sizeof(out->path) - 1);
	if (length > 0)
		out->path[length] = '\0';
	else
		snprintf(out->path, sizeof(out->path), "%s", path);
	close(fd);
}

static const char *obstacle_of(const char *path)
{
	struct ft_identity ids = ft_identity_read();

	if (ids.uid != ids.euid || ids.gid != ids.egid ||
	    ft_program_privilege_obstacle(path, ids.uid, ids.gid))
		return ft_is_privileged;
	/* By the real IDs, which is right: a process that has left root loses its powers at exec. */
	return ft_program_format_obstacle(path)
		       ?: (access(ft_helper_path(), R_OK) ? is_shut_out : NULL);
}

bool ft_successor_read(const char *path, struct ft_successor *out)
{
	char interpreter[FT_SHEBANG_SIZE];
	struct ft_file file;

	*out = (struct ft_successor){ .passes_variables = true };
	path = ft_program_resolve(path, interpreter);
	if (!path)
		return false;
	out->is_script = path == interpreter;
	out->obstacle = obstacle_of(path);
	if (!out->obstacle)
		return true;
	out->passes_variables = out->obstacle == ft_is_static;
	name_file(path, out);
	ft_file_map(path, &file);
	out->is_named = is_named(&file, out->path, path);
	ft_file_unmap(&file);
	return true;
}

static bool is_wanted(const char *path, bool or_script)
{
	struct ft_file file;
	struct stat status;
	bool found;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	ft_file_map(path, &file);
	found = ft_program_is_script(&file)
			? or_script
			: (status.st_mode & 0111) && is_named(&file, path, path);
	ft_file_unmap(&file);
	return found;
}

static bool names_wanted(const char *name, int length, const char *search, bool or_script)
{
	char path[PATH_MAX];
	int size;

	snprintf(path, sizeof(path), "%.*s", length, name);
	if (is_wanted(path, or_script))
		return true;
	/* Many everyday tools are scripts, so only a program counts there. */
	for (; *search && !memchr(name, '/', length); search += size + !!search[size]) {
		size = (int)strcspn(search, ":");
		snprintf(path, sizeof(path), "%.*s/%.*s", size, search, length, name);
		if (is_wanted(path, false))
			return true;
	}
	return false;
}

bool ft_successor_may_launch(const char *const *words, const char *search, bool or_script)
{
	int length;

	for (; *words; words++) {
		for (const char *part = *words; *part; part += length + !!part[length]) {
			length = (int)strcspn(part, " \t\n;");
			if (length && names_wanted(part, length, search, or_script))
				return true;
		}
	}
	return false;
}
