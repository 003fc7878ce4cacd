// SPDX-License-Identifier: MIT
/* Lists an object's symbols without dlsym(), which allocates and sees only exports. */
#include "object.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERSION_INDEX_MASK 0x7fff

struct file {
	const uint8_t *bytes;
	size_t size;
};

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

	if (entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS)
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

static const void *file_range(const struct file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset ? file->bytes + offset : NULL;
}

/* An upgrade may have replaced the file since it was mapped. The notes hold the build ID. */
static bool is_file_of(const struct ft_object *object, const struct file *file,
		       const Elf64_Ehdr *header)
{
	size_t size = object->segment_count * sizeof(Elf64_Phdr);
	const void *segments = file_range(file, header->e_phoff, size);

	if (!segments || memcmp(segments, object->segments, size) != 0)
		return false;
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];
		const void *notes = file_range(file, segment->p_offset, segment->p_filesz);
		const void *loaded = (const void *)(object->map->l_addr + segment->p_vaddr);

		if (segment->p_type == PT_NOTE &&
		    (!notes || memcmp(notes, loaded, segment->p_filesz) != 0))
			return false;
	}
	return true;
}

static bool visit_sections(const struct ft_object *object, const struct file *file,
			   const Elf64_Ehdr *header, ft_symbol_visitor *visit, void *context)
{
	const Elf64_Shdr *sections =
		file_range(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));

	for (size_t i = 0; sections && i < header->e_shnum; i++) {
		const Elf64_Shdr *table = &sections[i];

		if (table->sh_type != SHT_SYMTAB || table->sh_link >= header->e_shnum)
			continue;

		const Elf64_Shdr *names = &sections[table->sh_link];
		const Elf64_Sym *entries = file_range(file, table->sh_offset, table->sh_size);
		const char *strings = file_range(file, names->sh_offset, names->sh_size);

		if (!entries || !strings || !names->sh_size || strings[names->sh_size - 1])
			return false;
		for (size_t n = 0; n < table->sh_size / sizeof(*entries); n++)
			if (entries[n].st_name < names->sh_size)
				visit_if_defined(object, &entries[n], strings, NULL, visit,
						 context);
		return true;
	}
	return false;
}

static bool map_file(const char *path, struct file *file)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *bytes = MAP_FAILED;
	struct stat status = { 0 };

	if (fd < 0)
		return false;
	if (!fstat(fd, &status) && status.st_size >= (off_t)sizeof(Elf64_Ehdr))
		bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	*file = (struct file){ bytes, status.st_size };
	return bytes != MAP_FAILED;
}

void ft_symbols_static(const struct ft_object *object, ft_symbol_visitor *visit, void *context)
{
	char path[sizeof(object->build_id) + 64];
	bool found = false;
	struct file file;

	if (map_file(object->path, &file)) {
		found = is_file_of(object, &file, (const void *)file.bytes) &&
			visit_sections(object, &file, (const void *)file.bytes, visit, context);
		munmap((void *)file.bytes, file.size);
	}
	if (found || !object->build_id[0])
		return;
	snprintf(path, sizeof(path), "/usr/lib/debug/.build-id/%.2s/%s.debug", object->build_id,
		 object->build_id + 2);
	if (map_file(path, &file)) {
		visit_sections(object, &file, (const void *)file.bytes, visit, context);
		munmap((void *)file.bytes, file.size);
	}
}

static void keep_if_named(const struct ft_symbol *symbol, void *context)
{
	struct ft_symbol *wanted = context;

	if (!strcmp(symbol->name, wanted->name))
		wanted->address = symbol->address;
}

uintptr_t ft_symbol_address(const struct ft_object *object, const char *name)
{
	struct ft_symbol wanted = { .name = name };

	ft_symbols_exported(object, keep_if_named, &wanted);
	return wanted.address;
}
