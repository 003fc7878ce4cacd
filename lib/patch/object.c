// SPDX-License-Identifier: MIT
/* Reads a loaded object's identity and its functions' bounds from memory. */
#include "object.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHORT_BRANCH_REACH 130

/* Rules from DW_CFA_nop to this one, and DW_CFA_advance_loc, say nothing about the stack. */
#define DW_CFA_ADVANCE_LOC4 0x04
#define DW_CFA_ADVANCE_LOC 0x40
#define DW_CFA_CLASS_MASK 0xc0

/* .eh_frame_hdr, in the one encoding that linkers emit for x86-64. */
struct unwind_table {
	uint8_t format[4];
	int32_t eh_frame;
	uint32_t count;
	struct {
		int32_t start, description;
	} rows[];
};

struct unwind_description {
	uint32_t length, common;
	int32_t start;
	uint32_t size;
	uint8_t augmentation_size;
	uint8_t augmentation[]; /* the rules follow it */
};

static const void *segment_start(const struct ft_object *object, const Elf64_Phdr *segment)
{
	return (const void *)(object->map->l_addr + segment->p_vaddr);
}

const Elf64_Phdr *ft_object_segment(const struct ft_object *object, uintptr_t address)
{
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];

		if (segment->p_type == PT_LOAD &&
		    address - (uintptr_t)segment_start(object, segment) < segment->p_memsz)
			return segment;
	}
	return NULL;
}

static void read_notes(struct ft_object *object, const Elf64_Phdr *segment)
{
	size_t mask = segment->p_align == 8 ? 7 : 3;
	const uint8_t *notes = segment_start(object, segment);

	for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= segment->p_memsz;) {
		const Elf64_Nhdr *note = (const void *)(notes + at);
		size_t value = (at + sizeof(*note) + note->n_namesz + mask) & ~mask;

		at = (value + note->n_descsz + mask) & ~mask;
		if (value + note->n_descsz > segment->p_memsz)
			break;
		if (note->n_namesz >= sizeof("Go") && !memcmp(note + 1, "Go", sizeof("Go")))
			object->is_go = true;
		if (note->n_type != NT_GNU_BUILD_ID || note->n_namesz != sizeof("GNU") ||
		    memcmp(note + 1, "GNU", sizeof("GNU")) != 0)
			continue;
		for (size_t i = 0; i < note->n_descsz && i < FT_BUILD_ID_MAX; i++)
			snprintf(object->build_id + 2 * i, 3, "%02x", notes[value + i]);
	}
}

static const char *program_path(void)
{
	static char path[PATH_MAX];
	char *mark;

	/* With no AT_BASE the loader was run as the program, and /proc names that. */
	if (!getauxval(AT_BASE) || readlink("/proc/self/exe", path, sizeof(path) - 1) <= 0)
		return (const char *)getauxval(AT_EXECFN);
	/* A program that restarts itself after an upgrade runs a file that has lost its name. */
	mark = strrchr(path, ' ');
	if (mark && !strcmp(mark, " (deleted)"))
		*mark = '\0';
	return path;
}

bool ft_object_init(struct ft_object *object, const struct link_map *map, bool is_relocated)
{
	*object = (struct ft_object){ .map = map, .is_relocated = is_relocated };
	object->is_program = !map->l_name[0];
	object->path = object->is_program ? program_path() : map->l_name;

	/* In glibc a link map is also the object's handle. */
	int count = dlinfo((void *)map, RTLD_DI_PHDR, (void *)&object->segments);

	if (count <= 0)
		return false;
	object->segment_count = count;
	for (int i = 0; i < count; i++)
		if (object->segments[i].p_type == PT_NOTE)
			read_notes(object, &object->segments[i]);
	return true;
}

const Elf64_Dyn *ft_object_entry(const struct ft_object *object, Elf64_Sxword tag)
{
	for (const Elf64_Dyn *entry = object->map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry;
	return NULL;
}

const void *ft_object_table(const struct ft_object *object, Elf64_Sxword tag)
{
	const Elf64_Dyn *entry = ft_object_entry(object, tag);

	if (!entry || !entry->d_un.d_ptr)
		return NULL;
	/*
	 * The loader adds the base to some entries and not to others. They are compared
	 * with a sign, since gVisor links its vDSO at a negative address.
	 */
	if ((intptr_t)entry->d_un.d_ptr < (intptr_t)object->map->l_addr && tag != DT_DEBUG)
		return (const void *)(object->map->l_addr + entry->d_un.d_ptr);
	return (const void *)entry->d_un.d_ptr;
}

bool ft_is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

const char *ft_object_soname(const struct ft_object *object)
{
	const Elf64_Dyn *soname = ft_object_entry(object, DT_SONAME);
	const char *strings = ft_object_table(object, DT_STRTAB);

	return soname && strings ? strings + soname->d_un.d_val : NULL;
}

bool ft_object_is_named(const struct ft_object *object, const char *name)
{
	const char *soname = ft_object_soname(object);

	if (strchr(name, '/'))
		return ft_is_same_file(name, object->path);
	if (soname && !strcmp(soname, name))
		return true;
	if (object->is_program) {
		/* It may have been started through a link; a script's name does not count. */
		const char *started_as = (const char *)getauxval(AT_EXECFN);

		if (!strcmp(basename(started_as), name) &&
		    ft_is_same_file(started_as, object->path))
			return true;
	}
	return !strcmp(basename(object->path), name);
}

static const struct unwind_table *unwind_table(const struct ft_object *object)
{
	static const struct unwind_table empty;
	static const uint8_t format[] = { 1, 0x1b, 0x03, 0x3b };

	for (size_t i = 0; i < object->segment_count; i++) {
		const struct unwind_table *table = segment_start(object, &object->segments[i]);

		if (object->segments[i].p_type == PT_GNU_EH_FRAME &&
		    !memcmp(table->format, format, sizeof(format)))
			return table;
	}
	return &empty;
}

static uintptr_t row_start(const struct unwind_table *table, size_t index)
{
	return (uintptr_t)table + table->rows[index].start;
}

static const struct unwind_description *row_description(const struct unwind_table *table,
							size_t index)
{
	return (const void *)((const char *)table + table->rows[index].description);
}

/* Zero if the description is in another encoding. */
static size_t row_size(const struct unwind_table *table, size_t index)
{
	const struct unwind_description *description = row_description(table, index);

	if ((uintptr_t)&description->start + description->start != row_start(table, index))
		return 0;
	return description->size;
}

static size_t first_row_after(const struct unwind_table *table, uintptr_t address)
{
	size_t low = 0, high = table->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (row_start(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool ft_object_function(const struct ft_object *object, uintptr_t address, size_t size,
			struct ft_function *out)
{
	const struct unwind_table *table = unwind_table(object);
	const Elf64_Phdr *segment = ft_object_segment(object, address);
	size_t next = first_row_after(table, address);
	size_t room;

	if (!segment || !(segment->p_flags & PF_X))
		return false;
	if (!size && next && row_start(table, next - 1) == address)
		size = row_size(table, next - 1);
	room = (uintptr_t)segment_start(object, segment) + segment->p_memsz - address;
	if (!size || size > room)
		return false;

	/* Padding ends at the next function, and at the latest where one could be aligned. */
	size_t padded = size + (-(address + size) & 15);

	if (padded < room)
		room = padded;
	if (next < table->count && row_start(table, next) - address < room)
		room = row_start(table, next) - address;
	*out = (struct ft_function){ (const uint8_t *)address, address, size,
				     room > size ? room : size };
	return true;
}

bool ft_object_function_at(const struct ft_object *object, size_t index, struct ft_function *out)
{
	const struct unwind_table *table = unwind_table(object);

	if (index >= table->count)
		return false;
	if (!ft_object_function(object, row_start(table, index), 0, out))
		*out = (struct ft_function){ .address = row_start(table, index) };
	return true;
}

/* Such a part's description has a rule for the stack before it passes the first instruction. */
bool ft_object_is_fragment(const struct ft_object *object, uintptr_t address)
{
	const struct unwind_table *table = unwind_table(object);
	size_t next = first_row_after(table, address);

	if (!next || row_start(table, next - 1) != address)
		return false;

	const struct unwind_description *description = row_description(table, next - 1);
	const uint8_t *rule = description->augmentation + description->augmentation_size;

	return rule<(const uint8_t *)&description->common + description->length && * rule>
		       DW_CFA_ADVANCE_LOC4 && (*rule & DW_CFA_CLASS_MASK) != DW_CFA_ADVANCE_LOC;
}

/*
 * The code that a decoder must read to reach @address in step: the function that
 * holds it, or else all from the end of the function before.
 */
static struct ft_function code_around(const struct ft_object *object, const Elf64_Phdr *segment,
				      uintptr_t address)
{
	uintptr_t start = (uintptr_t)segment_start(object, segment), end = start + segment->p_memsz;
	size_t next = first_row_after(unwind_table(object), address);
	struct ft_function code;

	if (next && ft_object_function_at(object, next - 1, &code) && code.address >= start) {
		if (address < code.address + code.size)
			return code;
		start = code.address + code.size;
	}
	if (end > address + sizeof(int32_t))
		end = address + sizeof(int32_t);
	return (struct ft_function){ (const uint8_t *)start, start, end - start, end - start };
}

bool ft_object_operand_enters(const struct ft_object *object, uintptr_t operand, uintptr_t entry)
{
	struct ft_function code = code_around(object, ft_object_segment(object, operand), operand);

	return ft_branches_into(&code, entry);
}

bool ft_object_neighbour_enters(const struct ft_object *object, uintptr_t entry)
{
	size_t index = first_row_after(unwind_table(object), entry - SHORT_BRANCH_REACH);
	struct ft_function neighbour;

	for (index -= index > 0; ft_object_function_at(object, index, &neighbour) &&
				 neighbour.address < entry + SHORT_BRANCH_REACH;
	     index++)
		if (neighbour.address != entry && ft_branches_into(&neighbour, entry))
			return true;
	return false;
}
