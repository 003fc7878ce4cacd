// SPDX-License-Identifier: MIT
/* Splits the text of a hook into its names, and knows the names of the presets. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "hook.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define MIN_BUILD_ID_DIGITS 8
#define MAX_OFFSET_DIGITS 16
#define BLANKS " \t"

static const char *const presets[FT_PRESET_COUNT] = {
	[FT_PRESET_CRYPT] = "crypt",
	[FT_PRESET_GMP_POWM] = "gmp-powm",
	[FT_PRESET_NGINX_AUTH_BASIC] = "nginx-auth-basic",
	[FT_PRESET_OPENSSL_DECRYPT] = "openssl-decrypt",
	[FT_PRESET_OPENSSL_SIGN] = "openssl-sign",
};

int ft_preset_parse(const char *text)
{
	char names[256];
	size_t used = 0;

	for (int preset = 0; preset < FT_PRESET_COUNT; preset++) {
		if (!strcmp(presets[preset], text))
			return preset;
		used += (size_t)snprintf(names + used, sizeof(names) - used, " %s",
					 presets[preset]);
	}
	return ft_fail(EINVAL, "cannot hook %.200s: there is no such preset; choose from:%s", text,
		       names);
}

/* Not isalpha(), which follows the program's locale. Both languages allow letters beyond ASCII. */
static bool starts_name(char letter)
{
	return ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || letter == '_' ||
	       letter == '$' || (letter & 0x80);
}

/* What follows an identifier at @text, or NULL. */
static const char *after_name(const char *text)
{
	if (!starts_name(*text))
		return NULL;
	while (starts_name(*text) || (*text >= '0' && *text <= '9'))
		text++;
	return text;
}

static const char *after_dotted_name(const char *text)
{
	text = after_name(text);
	while (text && *text == '.')
		text = after_name(text + 1);
	return text;
}

/* Each of these returns NULL, or the mend. A script's file name may stand for a module's. */
static const char *parse_python(const char *text)
{
	size_t module = strcspn(text, ":" BLANKS);
	const char *end =
		module && text[module] == ':' ? after_dotted_name(text + module + 1) : NULL;

	return end && !*end ? NULL : "write python:MODULE:QUALIFIED.NAME";
}

static const char *parse_java(const char *text)
{
	const char *end = after_dotted_name(text);

	end = end && *end == '#' ? after_name(end + 1) : NULL;
	return end && !*end ? NULL : "write java:CLASS#METHOD, with the class's package";
}

static const char *parse_offset(const char *text, struct ft_hook_name *out)
{
	size_t digits = strspn(text, HEX_DIGITS);

	if (digits < MIN_BUILD_ID_DIGITS || text[digits] != '+')
		return "write LIBRARY:SYMBOL, or BUILD-ID+OFFSET with the ID that \"readelf -n\" prints";
	out->build_id = (struct ft_text){ text, digits };
	text += digits + 1;
	if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X'))
		text += 2;
	digits = strspn(text, HEX_DIGITS);
	if (!digits || digits > MAX_OFFSET_DIGITS || text[digits])
		return "write the offset in hexadecimal, as in +0x1a2b0";
	out->offset = strtoull(text, NULL, 16);
	return NULL;
}

static const char *parse_symbol(const char *text, struct ft_hook_name *out)
{
	const char *at = text + strcspn(text, "@"), *version = at + strspn(at, "@");

	if (at == text || (*at && !*version) || strpbrk(text, BLANKS ",()\"'"))
		return "write one LIBRARY:SYMBOL on a line, with the symbol as \"nm\" prints it";
	out->symbol = (struct ft_text){ text, (size_t)(at - text) };
	out->version = (struct ft_text){ version, strlen(version) };
	return NULL;
}

static const char *parse_native(const char *text, struct ft_hook_name *out)
{
	const char *colon = strrchr(text, ':');

	if (!colon && !strchr(text, '+'))
		return "it names no function; write LIBRARY:SYMBOL, BUILD-ID+OFFSET, python:MODULE:NAME or java:CLASS#METHOD";
	if (!colon)
		return parse_offset(text, out);

	size_t length = (size_t)(colon - text);

	if (!length || strchr(BLANKS, colon[-1]))
		return "write LIBRARY:SYMBOL, as in libgmp.so.10:__gmpz_powm";
	if (colon[-1] == ':' || (memchr(text, ':', length) && !memchr(text, '/', length)))
		return "it has too many colons; write LIBRARY:SYMBOL with a C++ name mangled, or python:MODULE:NAME";
	out->library = (struct ft_text){ text, length };
	return strchr(colon, '+') ? parse_offset(colon + 1, out) : parse_symbol(colon + 1, out);
}

int ft_hook_parse(const char *text, struct ft_hook_name *out)
{
	static const char python[] = "python:", java[] = "java:";
	const char *mend;

	*out = (struct ft_hook_name){ .kind = FT_HOOK_NATIVE };
	if (*text == '"' || *text == '\'') {
		mend = "remove the quotes";
	} else if (!strncmp(text, python, strlen(python))) {
		out->kind = FT_HOOK_PYTHON;
		mend = parse_python(text + strlen(python));
	} else if (!strncmp(text, java, strlen(java))) {
		out->kind = FT_HOOK_JAVA;
		mend = parse_java(text + strlen(java));
	} else {
		mend = parse_native(text, out);
	}
	return mend ? ft_fail(EINVAL, "cannot hook %.200s: %s", text, mend) : 0;
}
