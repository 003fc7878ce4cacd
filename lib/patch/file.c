// SPDX-License-Identifier: MIT
/* Maps an ELF file, and finds its symbol tables. */
#include "file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool ft_file_map(const char *path, struct ft_file *file)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *bytes = MAP_FAILED;
	struct stat status = { 0 };

	*file = (struct ft_file){ (const uint8_t *)"", 0 };
	if (fd < 0)
		return false;
	if (!fstat(fd, &status))
		bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (bytes != MAP_FAILED)
		*file = (struct ft_file){ bytes, status.st_size };
	return bytes != MAP_FAILED;
}

void ft_file_unmap(const struct ft_file *file)
{
	if (file->size)
		munmap((void *)file->bytes, file->size);
}

const void *ft_file_range(const struct ft_file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset ? file->bytes + offset : NULL;
}

bool ft_file_symbols(const struct ft_file *file, uint32_t type, struct ft_file_symbols *out)
{
	const Elf64_Ehdr *header = ft_file_range(file, 0, sizeof(*header));
	const Elf64_Shdr *sections =
		header ? ft_file_range(file, header->e_shoff, header->e_shnum * sizeof(*sections))
		       : NULL;

	for (size_t i = 0; sections && i < header->e_shnum; i++) {
		const Elf64_Shdr *table = &sections[i];

		if (table->sh_type != type || table->sh_link >= header->e_shnum)
			continue;

		const Elf64_Shdr *names = &sections[table->sh_link];

		out->entries = ft_file_range(file, table->sh_offset, table->sh_size);
		out->count = table->sh_size / sizeof(*out->entries);
		out->strings = ft_file_range(file, names->sh_offset, names->sh_size);
		out->strings_size = names->sh_size;
		return out->entries && out->strings && names->sh_size &&
		       !out->strings[names->sh_size - 1];
	}
	return false;
}

static bool table_mentions(const struct ft_file *file, uint32_t type, const char *name)
{
	struct ft_file_symbols table;

	if (!ft_file_symbols(file, type, &table))
		return false;
	for (size_t i = 0; i < table.count; i++)
		if (table.entries[i].st_name < table.strings_size &&
		    !strcmp(table.strings + table.entries[i].st_name, name))
			return true;
	return false;
}

bool ft_file_mentions(const struct ft_file *file, const char *name)
{
	return table_mentions(file, SHT_DYNSYM, name) || table_mentions(file, SHT_SYMTAB, name);
}
