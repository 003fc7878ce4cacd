// SPDX-License-Identifier: MIT
/* "relocate_exports LIBRARY" prints, for each exported function, "moved", "WRONG" or the refusal. */
#include "relocate_check.h"

#include <dlfcn.h>
#include <patch/object.h>
#include <stdio.h>

static void try_export(const struct ft_symbol *symbol, void *object)
{
	bool is_ifunc = symbol->type == STT_GNU_IFUNC;
	const char *outcome = "its bounds are unknown";
	struct ft_function function;
	struct ft_relocation moved;

	if (symbol->type != STT_FUNC && !is_ifunc)
		return;

	uintptr_t address = is_ifunc ? ((uintptr_t(*)(void))symbol->address)() : symbol->address;
	uint64_t destination = address - 0x12345678;

	if (ft_object_function(object, address, is_ifunc ? 0 : symbol->size, &function))
		outcome = ft_relocate(&function, destination, &moved);
	if (!outcome)
		outcome =
			relocation_is_faithful(&function, &moved, destination) ? "moved" : "WRONG";
	printf("%s %s\n", symbol->name, outcome);
}

int main(int argc, char **argv)
{
	struct link_map *map = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
	struct ft_object object;

	if (!map || !ft_object_init(&object, map, true)) {
		fputs("usage: relocate_exports LIBRARY\n", stderr);
		return 2;
	}
	ft_symbols_exported(&object, try_export, &object);
	return 0;
}
