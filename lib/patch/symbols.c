// SPDX-License-Identifier: MIT
/* Lists an object's symbols without dlsym(), which allocates and sees only exports. */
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

void ft_symbols_visit(const struct ft_symbols *table, size_t index, ft_symbol_visitor *visit,
		      void *context)
{
	const Elf64_Sym *entry = &table->all.entries[index];
	Elf64_Half version = table->indices ? table->indices[index] & VERSION_INDEX_MASK : 0;

	if (!ft_symbols_name(table, index))
		return;
	visit(&(struct ft_symbol){ .name = ft_symbols_name(table, index),
				   .version = version_name(table->versions, version,
							   table->all.strings),
				   .address = table->base + entry->st_value,
				   .size = entry->st_size,
				   .type = ELF64_ST_TYPE(entry->st_info) },
	      context);
}

const char *ft_symbols_name(const struct ft_symbols *table, size_t index)
{
	const Elf64_Sym *entry = &table->all.entries[index];

	return is_defined(entry) && entry->st_name < table->all.strings_size
		       ? table->all.strings + entry->st_name
		       : NULL;
}

static void open_exported(const struct ft_object *object, struct ft_symbols *table)
{
	table->all.entries = ft_object_table(object, DT_SYMTAB);
	table->all.strings = ft_object_table(object, DT_STRTAB);
	table->all.strings_size = SIZE_MAX;
	table->all.count = table->all.entries && table->all.strings ? count_exports(object) : 0;
	table->indices = ft_object_table(object, DT_VERSYM);
	table->versions = ft_object_table(object, DT_VERDEF);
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

static bool open_file(const struct ft_object *object, const char *path, bool is_debug_file,
		      struct ft_symbols *table)
{
	if (ft_file_map(path, &table->file) &&
	    (is_debug_file || is_file_of(object, &table->file)) &&
	    ft_file_symbols(&table->file, SHT_SYMTAB, &table->all))
		return true;
	ft_symbols_close(table);
	return false;
}

static void open_static(const struct ft_object *object, struct ft_symbols *table)
{
	char path[sizeof(object->build_id) + 64];

	if (open_file(object, object->path, false, table) ||
	    (object->is_program && open_file(object, "/proc/self/exe", false, table)) ||
	    !object->build_id[0])
		return;
	snprintf(path, sizeof(path), "/usr/lib/debug/.build-id/%.2s/%s.debug", object->build_id,
		 object->build_id + 2);
	open_file(object, path, true, table);
}

void ft_symbols_open(const struct ft_object *object, enum ft_symbols_kind kind,
		     struct ft_symbols *table)
{
	*table = (struct ft_symbols){ .base = object->map->l_addr };
	if (kind == FT_SYMBOLS_EXPORTED)
		open_exported(object, table);
	else
		open_static(object, table);
}

void ft_symbols_close(struct ft_symbols *table)
{
	ft_file_unmap(&table->file);
	*table = (struct ft_symbols){ .base = table->base };
}

static void visit_all(const struct ft_object *object, enum ft_symbols_kind kind,
		      ft_symbol_visitor *visit, void *context)
{
	struct ft_symbols table;

	ft_symbols_open(object, kind, &table);
	for (size_t i = 0; i < table.all.count; i++)
		ft_symbols_visit(&table, i, visit, context);
	ft_symbols_close(&table);
}

void ft_symbols_exported(const struct ft_object *object, ft_symbol_visitor *visit, void *context)
{
	visit_all(object, FT_SYMBOLS_EXPORTED, visit, context);
}

void ft_symbols_static(const struct ft_object *object, ft_symbol_visitor *visit, void *context)
{
	visit_all(object, FT_SYMBOLS_STATIC, visit, context);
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
