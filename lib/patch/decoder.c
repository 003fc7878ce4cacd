// SPDX-License-Identifier: MIT
/*
 * Loads Zydis where only the relocator sees it. Linked to a preloaded library it
 * would join the global scope, and replace the copy inside a program's plug-in.
 */
#include "object.h"
#include "probe.h"

#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

extern long *__libc_stack_end; /* argc, and above it argv and the environment */

/*
 * dlopen() runs libc's constructors if the loader has not yet, and passes them
 * the arguments that those same constructors are to store. So they run first.
 */
static void start_libc(const struct ft_object *libc)
{
	void (*const *constructors)(int, char **, char **) = ft_object_table(libc, DT_INIT_ARRAY);
	const Elf64_Dyn *size = ft_object_entry(libc, DT_INIT_ARRAYSZ);
	char **argv = (char **)(__libc_stack_end + 1);
	int argc = (int)*__libc_stack_end;

	for (size_t i = 0; size && i < size->d_un.d_val / sizeof(*constructors); i++)
		constructors[i](argc, argv, argv + argc + 1);
}

void ft_decoder_load(void)
{
	struct ft_object libc, zydis;
	const struct link_map *map = _r_debug.r_map;
	char soname[32];

	if (ft_decoder.init)
		return;
	while (map && !(ft_object_init(&libc, map, true) && ft_object_is_named(&libc, "libc.so.6")))
		map = map->l_next;
	if (!map)
		ft_refuse("this program does not use glibc, which hooks need");
	if (!program_invocation_name[0])
		start_libc(&libc);

	/* libc's own: the sanitizers replace dlopen() with one that refuses RTLD_DEEPBIND. */
	typeof(dlopen) *load = (void *)ft_symbol_address(&libc, "dlopen");

	snprintf(soname, sizeof(soname), "libZydis.so.%u.%u", ZYDIS_VERSION_MAJOR(ZYDIS_VERSION),
		 ZYDIS_VERSION_MINOR(ZYDIS_VERSION));
	map = load(soname, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
	if (!map || !ft_object_init(&zydis, map, true))
		ft_refuse("hooks need Zydis: %s; install its package", dlerror());
	ft_decoder.init = (void *)ft_symbol_address(&zydis, "ZydisDecoderInit");
	ft_decoder.decode = (void *)ft_symbol_address(&zydis, "ZydisDecoderDecodeInstruction");
}
