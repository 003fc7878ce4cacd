/* SPDX-License-Identifier: MIT */
/* An ELF file as it lies on disk, which may be cut short or malformed. Nothing here allocates. */
#ifndef FIXEDTIME_FILE_H
#define FIXEDTIME_FILE_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

struct ft_file {
	const uint8_t *bytes;
	size_t size;
};

/* On failure the file is an empty one. */
bool ft_file_map(const char *path, struct ft_file *file);
void ft_file_unmap(const struct ft_file *file);

/* NULL unless the file has all of those bytes. */
const void *ft_file_range(const struct ft_file *file, uint64_t offset, uint64_t size);

struct ft_file_symbols {
	const Elf64_Sym *entries;
	size_t count;
	const char *strings; /* ends in a zero byte */
	size_t strings_size;
};

/* Finds the table of @type, which is SHT_SYMTAB or SHT_DYNSYM. */
bool ft_file_symbols(const struct ft_file *file, uint32_t type, struct ft_file_symbols *out);

/* Whether the file defines or imports @name. */
bool ft_file_mentions(const struct ft_file *file, const char *name);

#endif
