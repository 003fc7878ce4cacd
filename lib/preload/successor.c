// SPDX-License-Identifier: MIT
/* Reads the file of a program that is about to start: will it load the helper, and must it? */
#include "tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_INTERPRETERS 5 /* this and the next are the kernel's own limits */
#define SHEBANG_SIZE 256
#define NOTES_WITHIN 16384 /* linkers put the build ID in the first page */
#define LOADER "ld-linux-x86-64.so.2"

static const char is_static[] =
	"is statically linked, so it ignores LD_PRELOAD; use a dynamically linked build";
static const char is_foreign[] =
	"is not an x86-64 glibc program, which hooks need; use such a build";
static const char is_privileged[] =
	"is setuid or setgid, has file capabilities, or starts with unequal real and effective IDs, so it ignores LD_PRELOAD; start it as the user that it needs";
static const char is_shut_out[] =
	"cannot read the helper as this user or in this root; install fixedtime where it can, such as under /usr";

static const Elf64_Ehdr *header_of(const struct ft_file *file)
{
	const Elf64_Ehdr *header = ft_file_range(file, 0, sizeof(*header));

	return header && !memcmp(header->e_ident, ELFMAG, SELFMAG) ? header : NULL;
}

static bool is_x86_64(const Elf64_Ehdr *header)
{
	return header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64;
}

/* What keeps the loader of an ELF file from preloading, or NULL. */
static const char *format_obstacle(const struct ft_file *file, const char *path)
{
	const Elf64_Ehdr *header = header_of(file);
	const Elf64_Phdr *segments;

	if (!header)
		return NULL;
	if (!is_x86_64(header))
		return is_foreign;
	segments = ft_file_range(file, header->e_phoff, header->e_phnum * sizeof(*segments));
	for (size_t i = 0; segments && i < header->e_phnum; i++) {
		const char *loader =
			ft_file_range(file, segments[i].p_offset, segments[i].p_filesz);

		if (segments[i].p_type == PT_INTERP && loader)
			return memmem(loader, segments[i].p_filesz, LOADER, sizeof(LOADER))
				       ? NULL
				       : is_foreign;
	}
	/* The loader itself can be run as a program, as ldd does. */
	return segments && strcmp(basename(path), LOADER) != 0 ? is_static : NULL;
}

/* Whether the kernel will set AT_SECURE, as cap_bprm_creds_from_file() decides it. */
static bool gains_privilege(const char *path, const struct stat *status)
{
	struct ft_identity ids = ft_identity_read();
	mode_t setgid = S_ISGID | S_IXGRP;
	struct statfs mount;

	if (ids.uid != ids.euid || ids.gid != ids.egid)
		return true;
	if (!((status->st_mode & S_ISUID) && status->st_uid != ids.uid) &&
	    !((status->st_mode & setgid) == setgid && status->st_gid != ids.gid))
		return ids.uid && getxattr(path, "security.capability", NULL, 0) > 0;
	return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 &&
	       (statfs(path, &mount) || !(mount.f_flags & ST_NOSUID));
}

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
	const Elf64_Ehdr *header = header_of(file);

	return header && is_x86_64(header) && ft_file_mentions(file, name);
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

static bool read_shebang(const struct ft_file *file, char *interpreter)
{
	char line[SHEBANG_SIZE] = "";
	const char *start;

	if (file->size < 2 || memcmp(file->bytes, "#!", 2) != 0)
		return false;
	memcpy(line, file->bytes, file->size < sizeof(line) ? file->size : sizeof(line) - 1);
	start = line + 2 + strspn(line + 2, " \t");
	*(char *)mempcpy(interpreter, start, strcspn(start, " \t\n")) = '\0';
	return true;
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

static void judge(const char *path, const struct stat *status, const struct ft_file *file,
		  struct ft_successor *out)
{
	out->obstacle = format_obstacle(file, path);
	if (gains_privilege(path, status))
		out->obstacle = is_privileged;
	/* By the real IDs, which is right: a process that has left root loses its powers at exec. */
	else if (!out->obstacle && access(ft_helper_path(), R_OK))
		out->obstacle = is_shut_out;
	if (!out->obstacle)
		return;
	out->passes_variables = out->obstacle == is_static;
	name_file(path, out);
	out->is_named = is_named(file, out->path, path);
}

static bool is_program(const char *path, struct stat *status)
{
	return !stat(path, status) && S_ISREG(status->st_mode) && (status->st_mode & 0111);
}

bool ft_successor_read(const char *path, struct ft_successor *out)
{
	char interpreter[SHEBANG_SIZE];
	struct stat status;

	*out = (struct ft_successor){ .passes_variables = true };
	for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
		struct ft_file file;
		bool is_script;

		if (!is_program(path, &status))
			return false;
		/* A program need not be readable, and is then judged by its name and mode. */
		ft_file_map(path, &file);
		is_script = read_shebang(&file, interpreter);
		if (!is_script)
			judge(path, &status, &file, out);
		ft_file_unmap(&file);
		if (!is_script)
			break;
		out->is_script = true;
		path = interpreter;
	}
	return true;
}

static bool is_wanted(const char *path, bool or_script)
{
	char interpreter[SHEBANG_SIZE];
	struct ft_file file;
	struct stat status;
	bool found;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	ft_file_map(path, &file);
	found = read_shebang(&file, interpreter)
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
