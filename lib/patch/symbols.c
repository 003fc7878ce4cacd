// SPDX-License-Identifier: MIT
/* Lists an object's symbols without dlsym(), which allocates and sees only exports. */
#include "file.h"
#include "object.h"

#include <stdio.h>
#include <string.h>

#define VERSION_INDEX_MASK 0x7fff

/* Only the hash tables know how long the dynamic symbol table is. */
static size_t count_exports(const struct ft_object *object)
{
	const uint32_t *hash = ft_object_table(object, DT_HASH);
	const uint32_t *buckets, *chains;
	uint32_t last = 0;

	if (hash)
		return hash[1];
	hash = ft_object_table(object, DT_GNU_HASH);
	if (!hash)
		return 0;
	buckets = hash + 4 + 2 * (size_t)hash[2];
	chains = buckets + hash[0];
	for (uint32_t i = 0; i < hash[0]; i++)
		if (buckets[i] > last)
			last = buckets[i];
	if (!last)
		return 0;
	while (!(chains[last - hash[1]] & 1))
		last++;
	return last + 1;
}

static const char *version_name(const Elf64_Verdef *version, Elf64_Half index, const char *strings)
{
	while (version && index > VER_NDX_GLOBAL) {
		const char *base = (const char *)version;

		if (version->vd_ndx == index)
			return strings +
			       ((const Elf64_Verdaux *)(base + version->vd_aux))->vda_name;
		version = version->vd_next ? (const void *)(base + version->vd_next) : NULL;
	}
	return NULL;
}

static bool is_defined(const Elf64_Sym *entry)
{
	return entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS;
}

static void visit_if_defined(const struct ft_object *object, const Elf64_Sym *entry,
			     const char *strings, const char *version, ft_symbol_visitor *visit,
			     void *context)
{
	struct ft_symbol symbol = {
		.name = strings + entry->st_name,
		.version = version,
		.address = object->map->l_addr + entry->st_value,
		.size = entry->st_size,
		.type = ELF64_ST_TYPE(entry->st_info),
	};

	if (is_defined(entry))
		visit(&symbol, context);
}

void ft_symbols_exported(const struct ft_object *object, ft_symbol_visitor *visit, void *context)
{
	const Elf64_Sym *entries = ft_object_table(object, DT_SYMTAB);
	const Elf64_Half *indices = ft_object_table(object, DT_VERSYM);
	const Elf64_Verdef *versions = ft_object_table(object, DT_VERDEF);
	const char *strings = ft_object_table(object, DT_STRTAB);
	size_t count = entries && strings ? count_exports(object) : 0;

	for (size_t i = 0; i < count; i++) {
		Elf64_Half index = indices ? indices[i] & VERSION_INDEX_MASK : 0;

		visit_if_defined(object, &entries[i], strings,
				 version_name(versions, index, strings), visit, context);
	}
}

/* An upgrade may have replaced the file since it was mapped. The notes hold the build ID. */
static bool is_file_of(const struct ft_object *object, const struct ft_file *file)
{
	size_t size = object->segment_count * sizeof(Elf64_Phdr);
	const Elf64_Ehdr *header = ft_file_range(file, 0, sizeof(*header));
	const void *segments = header ? ft_file_range(file, header->e_phoff, size) : NULL;

	if (!segments || memcmp(segments, object->segments, size) != 0)
		return false;
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];
		const void *notes = ft_file_range(file, segment->p_offset, segment->p_filesz);
		const void *loaded = (const void *)(object->map->l_addr + segment->p_vaddr);

		if (segment->p_type == PT_NOTE &&
		    (!notes || memcmp(notes, loaded, segment->p_filesz) != 0))
			return false;
	}
	return true;
}

static bool visit_file(const struct ft_object *object, const char *path, bool is_debug_file,
		       ft_symbol_visitor *visit, void *context)
{
	struct ft_file_symbols table;
	struct ft_file file;
	bool found = ft_file_map(path, &file) && (is_debug_file || is_file_of(object, &file)) &&
		     ft_file_symbols(&file, SHT_SYMTAB, &table);

	for (size_t i = 0; found && i < table.count; i++)
		if (table.entries[i].st_name < table.strings_size)
			visit_if_defined(object, &table.entries[i], table.strings, NULL, visit,
					 context);
	ft_file_unmap(&file);
	return found;
}

void ft_symbols_static(const struct ft_object *object, ft_symbol_visitor *visit, void *context)
{
	char path[sizeof(object->build_id) + 64];

	if (visit_file(object, object->path, false, visit, context) ||
	    (object->is_program && visit_file(object, "/proc/self/exe", false, visit, context)) ||
	    !object->build_id[0])
		return;
	snprintf(path, sizeof(path), "/usr/lib/debug/.build-id/%.2s/%s.debug", object->build_id,
		 object->build_id + 2);
	visit_file(object, path, true, visit, context);
}

uintptr_t ft_symbol_address(const struct ft_object *object, const char *name)
{
	const Elf64_Sym *entries = ft_object_table(object, DT_SYMTAB);
	const char *strings = ft_object_table(object, DT_STRTAB);

	for (size_t i = entries && strings ? count_exports(object) : 0; i--;)
		if (strings[entries[i].st_name] == name[0] && is_defined(&entries[i]) &&
		    !strcmp(strings + entries[i].st_name, name))
			return object->map->l_addr + entries[i].st_value;
	return 0;
}
