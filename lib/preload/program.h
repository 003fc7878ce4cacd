/* SPDX-License-Identifier: MIT */
/*
 * Will a program load the helper? The helper asks before each exec, and the command
 * asks through libfixedtime-program.so. Nothing here allocates, or runs the program.
 */
#ifndef FIXEDTIME_PROGRAM_H
#define FIXEDTIME_PROGRAM_H

#include "patch/file.h"

#include <sys/types.h>

#define FT_SHEBANG_SIZE 256 /* the kernel's own limit */

/* An obstacle is the rest of a sentence that begins with a program's name: cause and mend. */
extern const char ft_is_static[], ft_is_privileged[];

/*
 * The file that the kernel starts for @path, behind any #! lines; NULL if an exec must fail.
 * For a script the answer lies in @interpreter, of FT_SHEBANG_SIZE bytes.
 */
const char *ft_program_resolve(const char *path, char *interpreter);

/* What in its format keeps the program's loader from preloading, or NULL. */
const char *ft_program_format_obstacle(const char *path);

/* ft_is_privileged if the program gains privilege when a process with these IDs runs it. */
const char *ft_program_privilege_obstacle(const char *path, uid_t uid, gid_t gid);

bool ft_program_is_script(const struct ft_file *file);
bool ft_program_is_x86_64(const struct ft_file *file);

#endif
