// SPDX-License-Identifier: MIT
/*
 * Keeps the helper first beside others that want to be.
 *
 * Constructors may call hooked functions, so the helper is linked with -z
 * initfirst. But glibc honours that for one library only, the last that it maps.
 * The helper's one chance to act before that library is its own relocation,
 * when it points the library's DT_INIT at itself.
 */
#include "early.h"

#include <core/base/os.h>
#include <sys/mman.h>

#define PAGE_SIZE 4096UL

typedef void constructor(int argc, char **argv, char **envp);

extern Elf64_Dyn _DYNAMIC[] __attribute__((visibility("hidden")));
void __asan_init(void) __attribute__((weak, visibility("default")));

static struct {
	const struct link_map *map;
	Elf64_Dyn *entry;
	constructor *init;
} diverted;

static Elf64_Dyn *entry_of(const struct link_map *map, Elf64_Sxword tag)
{
	return (Elf64_Dyn *)ft_object_entry(&(struct ft_object){ .map = map }, tag);
}

struct link_map *ft_early_self(void)
{
	struct link_map *map = _r_debug.r_map;

	while (map && map->l_ld != _DYNAMIC)
		map = map->l_next;
	return map;
}

const struct link_map *ft_early_rival(void)
{
	const struct link_map *self = ft_early_self(), *rival = NULL;

	for (const struct link_map *map = self ? self->l_next : NULL; map; map = map->l_next) {
		const Elf64_Dyn *flags = entry_of(map, DT_FLAGS_1);

		if (flags && (flags->d_un.d_val & DF_1_INITFIRST))
			rival = map;
	}
	return rival == diverted.map ? NULL : rival;
}

static long protect(const Elf64_Dyn *entry, int protection)
{
	return ft_syscall(SYS_mprotect, (uintptr_t)&entry->d_un & -PAGE_SIZE, PAGE_SIZE,
			  protection);
}

static void restore_relro(void)
{
	uintptr_t place = (uintptr_t)&diverted.entry->d_un - diverted.map->l_addr;
	struct ft_object object;

	ft_object_init(&object, diverted.map, true);
	for (size_t i = 0; i < object.segment_count; i++) {
		const Elf64_Phdr *segment = &object.segments[i];

		if (segment->p_type == PT_GNU_RELRO && place >= segment->p_vaddr &&
		    place < ((segment->p_vaddr + segment->p_memsz) & -PAGE_SIZE))
			protect(diverted.entry, PROT_READ);
	}
}

static void start_both(int argc, char **argv, char **envp)
{
	ft_start(argc, argv, envp);
	restore_relro();
	diverted.init(argc, argv, envp);
}

/* The loader runs this as it relocates the helper, when nothing in libc may be called yet. */
static constructor *__attribute__((used)) divert_rival(void)
{
	const struct link_map *rival = ft_early_rival();
	Elf64_Dyn *entry = rival ? entry_of(rival, DT_INIT) : NULL;

	if (entry && !protect(entry, PROT_READ | PROT_WRITE)) {
		diverted.map = rival;
		diverted.entry = entry;
		diverted.init = (constructor *)(rival->l_addr + entry->d_un.d_ptr);
		entry->d_un.d_ptr = (uintptr_t)start_both - rival->l_addr;
	}
	return ft_start;
}

static constructor start_first __attribute__((ifunc("divert_rival")));

static void __attribute__((constructor)) construct(int argc, char **argv, char **envp)
{
	start_first(argc, argv, envp);
}

/*
 * ASan stops a program whose first library is not its own, lest that one replace
 * malloc(). The helper replaces nothing, and ASan passes over a nameless library.
 */
void ft_early_sanitizer(void)
{
	struct link_map *self = ft_early_self();
	char *name;

	if (!__asan_init || !self)
		return;
	name = self->l_name;
	self->l_name = "";
	__asan_init();
	self->l_name = name;
}
