/* SPDX-License-Identifier: MIT */
/* The ELF objects loaded in this process, and the functions in them. */
#ifndef FIXEDTIME_OBJECT_H
#define FIXEDTIME_OBJECT_H

#include "file.h"
#include "relocate.h"

#include <link.h>

#define FT_BUILD_ID_MAX 64 /* bytes */

struct ft_object {
	const struct link_map *map;
	const char *path;
	bool is_program;
	bool is_go;
	bool is_relocated; /* false while dlopen() is still at work on it */
	const Elf64_Phdr *segments;
	size_t segment_count;
	char build_id[2 * FT_BUILD_ID_MAX + 1]; /* in hex; empty without one */
};

/* object.c */

/* Returns false for an object with no program headers of its own. */
bool ft_object_init(struct ft_object *object, const struct link_map *map, bool is_relocated);

/* Both are NULL if the object has none. The first needs only @object->map, and calls nothing. */
const Elf64_Dyn *ft_object_entry(const struct ft_object *object, Elf64_Sxword tag);
const char *ft_object_soname(const struct ft_object *object);

/* The address that a dynamic entry such as DT_SYMTAB holds, or NULL. */
const void *ft_object_table(const struct ft_object *object, Elf64_Sxword tag);

/* Whether @name is its soname, its file's name, or a path to its file. */
bool ft_object_is_named(const struct ft_object *object, const char *name);

bool ft_is_same_file(const char *one, const char *other);

/*
 * Describes the function that starts at @address. A @size of zero is taken
 * from the unwind table. Returns false if no function is known to start there.
 */
bool ft_object_function(const struct ft_object *object, uintptr_t address, size_t size,
			struct ft_function *out);

/* The unwind table lists every function, stripped or not. Returns false past the last. */
bool ft_object_function_at(const struct ft_object *object, size_t index, struct ft_function *out);

/*
 * The unwind table also lists the PLT and the cold parts of functions, which
 * are entered with more than a return address on the stack. Probe none of them.
 */
bool ft_object_is_fragment(const struct ft_object *object, uintptr_t address);

/* The loaded segment that holds @address, or NULL. */
const Elf64_Phdr *ft_object_segment(const struct ft_object *object, uintptr_t address);

/* Whether a function nearby branches into the first five bytes at @entry. */
bool ft_object_neighbour_enters(const struct ft_object *object, uintptr_t entry);

/* Whether the four bytes at @operand are the distance of a branch into those at @entry. */
bool ft_object_operand_enters(const struct ft_object *object, uintptr_t operand, uintptr_t entry);

/* symbols.c */

struct ft_symbol {
	const char *name; /* valid during the visit only */
	const char *version; /* NULL without one */
	uintptr_t address;
	size_t size;
	unsigned int type; /* STT_FUNC and so on */
};

typedef void ft_symbol_visitor(const struct ft_symbol *symbol, void *context);

/* Visits the defined symbols of the dynamic table. */
void ft_symbols_exported(const struct ft_object *object, ft_symbol_visitor *visit, void *context);

/* Visits those of the full table, from the object's file or its debug file, if either has one. */
void ft_symbols_static(const struct ft_object *object, ft_symbol_visitor *visit, void *context);

/* The address of an export, or zero. */
uintptr_t ft_symbol_address(const struct ft_object *object, const char *name);

enum ft_symbols_kind { FT_SYMBOLS_EXPORTED, FT_SYMBOLS_STATIC, FT_SYMBOLS_KINDS };

/* Either of those tables, held open. One that the object lacks is empty. */
struct ft_symbols {
	struct ft_file_symbols all;
	uintptr_t base;
	const Elf64_Half *indices;
	const Elf64_Verdef *versions;
	struct ft_file file;
};

void ft_symbols_open(const struct ft_object *object, enum ft_symbols_kind kind,
		     struct ft_symbols *table);
void ft_symbols_close(struct ft_symbols *table);

/* An entry that defines nothing has a NULL name, and is not visited. */
const char *ft_symbols_name(const struct ft_symbols *table, size_t index);
void ft_symbols_visit(const struct ft_symbols *table, size_t index, ft_symbol_visitor *visit,
		      void *context);

/* index.c: for the object that the loader is reporting, which is read once for all its hooks. */

/* Visits, in the table's order, at least the symbols that equal @name up to the first dot. */
void ft_index_symbols(const struct ft_object *object, enum ft_symbols_kind kind, const char *name,
		      ft_symbol_visitor *visit, void *context);

/* Whether other code branches into the first five bytes at @entry. */
bool ft_index_branches_into(const struct ft_object *object, uintptr_t entry);

/* Frees what the two above have kept. */
void ft_index_drop(void);

/* loader.c */

struct ft_loader_client {
	void (*loaded)(const struct ft_object *object);
	void (*unloaded)(const struct link_map *map); /* @map is freed already */
	void (*settled)(void); /* after each batch of the other two; may be NULL */

	/*
	 * Says why the loader cannot be patched. If it returns, the objects that are
	 * loaded now are reported, and nothing is watched. NULL refuses.
	 */
	void (*unwatched)(const char *refusal);
};

/*
 * Reports every object, now and whenever one is loaded, before its
 * constructors run. Also places the watches of escapes.c, which probes need.
 * Call it once, while the process has one thread.
 */
void ft_loader_follow(const struct ft_loader_client *client);

/* decoder.c */

/* Starts libc if need be, and sets ft_decoder, or ends the process. Repeating it does nothing. */
void ft_decoder_load(void);

/* escapes.c */

/* Watches the functions of @object, if it has any, that leave a call without returning. */
void ft_escapes_watch(const struct ft_object *object);

/* Places a probe on an export, or ends the process. */
struct ft_probe;
void ft_watch_place(struct ft_probe *probe, const struct ft_object *object, const char *symbol);

#endif
