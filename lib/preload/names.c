// SPDX-License-Identifier: MIT
/* Decides whether a loaded object is the library or the program that a hook names. */
#include "target.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define VERSION_LETTERS "0123456789abcdef"

/* Such as libcrypt.so beside libcrypt.so.1, or python3 beside python3.11. */
static bool has_link_beside(const struct ft_object *object, const char *name)
{
	char path[PATH_MAX];

	return !strchr(name, '/') &&
	       snprintf(path, sizeof(path), "%.*s%s", (int)(basename(object->path) - object->path),
			object->path, name) < PATH_MAX &&
	       ft_is_same_file(path, object->path);
}

static bool is_named(const struct ft_target *target, const struct ft_object *object)
{
	if (!target->library)
		return false;
	if (ft_object_is_named(object, target->library) || has_link_beside(object, target->library))
		return true;
	/* A preset knows its program under any name, such as nginx-debug. */
	return target->locate && object->is_program && ft_symbol_address(object, target->symbol);
}

/* The length of "libssl" in libssl.so.3, libssl-1.1.so or a wheel's libssl-5ab3c2d1.so.3. */
static size_t stem_length(const char *name)
{
	size_t length = strcspn(name, ".");
	const char *dash = memrchr(name, '-', length);

	if (!strstr(name, ".so"))
		return 0;
	return dash && dash + 1 + strspn(dash + 1, VERSION_LETTERS) == name + length
		       ? (size_t)(dash - name)
		       : length;
}

static bool has_same_stem(const char *name, const char *other)
{
	size_t length = stem_length(name);

	return other && length && length == stem_length(other) && !memcmp(name, other, length);
}

/* Two sections may hook two versions of a library, and then each keeps to its own. */
static bool is_named_elsewhere(const struct ft_target *target, const struct ft_object *object)
{
	for (const struct ft_target *other = ft_targets; other; other = other->next) {
		bool is_alike = target->symbol && other->symbol
					? !strcmp(target->symbol, other->symbol)
					: target->symbol == other->symbol;

		if (is_alike && is_named(other, object))
			return true;
	}
	return false;
}

static bool is_kin(const char *name, const struct ft_object *object)
{
	char behind[PATH_MAX];
	ssize_t length = readlink(object->path, behind, sizeof(behind) - 1);

	behind[length > 0 ? length : 0] = '\0';
	return !strcmp(name, basename(object->path)) || !strcmp(name, basename(behind)) ||
	       has_same_stem(name, basename(object->path)) ||
	       has_same_stem(name, basename(behind)) ||
	       has_same_stem(name, ft_object_soname(object));
}

/* It asks the file system, so the hooks of one library share the answer. */
static enum ft_match match_library(const struct ft_target *target, const struct ft_object *object)
{
	if (is_named(target, object))
		return FT_MATCH_NAMED;
	return is_kin(basename(target->library), object) ? FT_MATCH_KIN : FT_MATCH_NONE;
}

enum ft_match ft_target_match(const struct ft_target *target, const struct ft_object *object,
			      struct ft_last_match *last)
{
	if (!target->library)
		return FT_MATCH_NONE;
	if (target->locate || !last->library || strcmp(last->library, target->library) != 0)
		*last = (struct ft_last_match){ target->locate ? NULL : target->library,
						match_library(target, object) };
	if (last->match == FT_MATCH_KIN && is_named_elsewhere(target, object))
		return FT_MATCH_NONE;
	return last->match;
}
