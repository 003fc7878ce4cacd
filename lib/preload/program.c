// SPDX-License-Identifier: MIT
/* Tells from a program's file whether the dynamic loader will preload the helper into it. */
#include "program.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#define MAX_INTERPRETERS 5 /* the kernel's own limit */
#define LOADER "ld-linux-x86-64.so.2"

const char ft_is_static[] =
	"is statically linked, so it ignores LD_PRELOAD; use a dynamically linked build";
const char ft_is_privileged[] =
	"is setuid or setgid, has file capabilities, or starts with unequal real and effective IDs, so it ignores LD_PRELOAD; start a copy without the privilege, as the user that it needs";
static const char is_foreign[] =
	"is not an x86-64 glibc program, which hooks need; use such a build";

static const Elf64_Ehdr *header_of(const struct ft_file *file)
{
	const Elf64_Ehdr *header = ft_file_range(file, 0, sizeof(*header));

	return header && !memcmp(header->e_ident, ELFMAG, SELFMAG) ? header : NULL;
}

bool ft_program_is_x86_64(const struct ft_file *file)
{
	const Elf64_Ehdr *header = header_of(file);

	return header && header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64;
}

bool ft_program_is_script(const struct ft_file *file)
{
	return file->size >= 2 && !memcmp(file->bytes, "#!", 2);
}

static void read_shebang(const struct ft_file *file, char *interpreter)
{
	char line[FT_SHEBANG_SIZE] = "";
	const char *start;

	memcpy(line, file->bytes, file->size < sizeof(line) ? file->size : sizeof(line) - 1);
	start = line + 2 + strspn(line + 2, " \t");
	*(char *)mempcpy(interpreter, start, strcspn(start, " \t\n")) = '\0';
}

const char *ft_program_resolve(const char *path, char *interpreter)
{
	for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
		struct ft_file file;
		struct stat status;
		bool is_script;

		if (stat(path, &status) || !S_ISREG(status.st_mode) || !(status.st_mode & 0111))
			return NULL;
		/* A program need not be readable, and is then judged by its name and mode. */
		ft_file_map(path, &file);
		is_script = ft_program_is_script(&file);
		if (is_script)
			read_shebang(&file, interpreter);
		ft_file_unmap(&file);
		if (!is_script)
			return path;
		path = interpreter;
	}
	return NULL;
}

static const char *loader_obstacle(const struct ft_file *file, const char *path)
{
	const Elf64_Ehdr *header = header_of(file);
	const Elf64_Phdr *segments;

	if (!header)
		return NULL;
	if (!ft_program_is_x86_64(file))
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
	return segments && strcmp(basename(path), LOADER) != 0 ? ft_is_static : NULL;
}

const char *ft_program_format_obstacle(const char *path)
{
	const char *obstacle;
	struct ft_file file;

	ft_file_map(path, &file);
	obstacle = loader_obstacle(&file, path);
	ft_file_unmap(&file);
	return obstacle;
}

/* Whether the kernel will set AT_SECURE, as bprm_fill_uid() and get_file_caps() decide it. */
const char *ft_program_privilege_obstacle(const char *path, uid_t uid, gid_t gid)
{
	mode_t setgid = S_ISGID | S_IXGRP;
	struct stat status = { 0 };
	struct statfs mount;
	bool gains;

	stat(path, &status);
	gains = ((status.st_mode & S_ISUID) && status.st_uid != uid) ||
		((status.st_mode & setgid) == setgid && status.st_gid != gid);
	gains = gains && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
	gains = gains || (uid && getxattr(path, "security.capability", NULL, 0) > 0);
	return gains && (statfs(path, &mount) || !(mount.f_flags & ST_NOSUID)) ? ft_is_privileged
									       : NULL;
}
