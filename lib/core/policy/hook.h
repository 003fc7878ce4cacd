/* SPDX-License-Identifier: MIT */
/* The syntax of "hook =" and "preset =". The policy's parser and the helper both read it here. */
#ifndef FT_HOOK_H
#define FT_HOOK_H

#include <stddef.h>
#include <stdint.h>

enum ft_hook_kind { FT_HOOK_NATIVE, FT_HOOK_PYTHON, FT_HOOK_JAVA };

/* A part of a hook's text. An absent part has no length. */
struct ft_text {
	const char *start;
	size_t length;
};

/* A native hook has a symbol, or else a build ID and an offset. The others have only a kind. */
struct ft_hook_name {
	enum ft_hook_kind kind;
	struct ft_text library, symbol, version, build_id;
	uint64_t offset;
};

/* On failure, sets an error that the caller prefixes with the place. */
int ft_hook_parse(const char *text, struct ft_hook_name *out);

/* lib/preload/presets.c lists the functions of each. */
enum ft_preset {
	FT_PRESET_CRYPT,
	FT_PRESET_GMP_POWM,
	FT_PRESET_NGINX_AUTH_BASIC,
	FT_PRESET_OPENSSL_DECRYPT,
	FT_PRESET_OPENSSL_SIGN,
	FT_PRESET_COUNT,
};

/* An enum ft_preset, or a negative errno with an error as above. */
int ft_preset_parse(const char *text);

#endif
