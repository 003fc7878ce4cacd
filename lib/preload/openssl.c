// SPDX-License-Identifier: MIT
/*
 * What is public about a call of the OpenSSL presets: its kind of key, and whether it
 * makes new RSA blinding factors. docs/profiling.md gives the argument for both.
 */
#include "target.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* One loaded libcrypto. Its functions are called directly, as a process may hold several. */
struct library {
	struct ft_probe watch;
	const struct link_map *map; /* NULL while it is free for the next one */
	bool is_understood;
	void *(*EVP_MD_CTX_get_pkey_ctx)(const void *digest);
	void *(*EVP_PKEY_CTX_get0_pkey)(void *context);
	const char *(*EVP_PKEY_get0_type_name)(const void *key);
	int (*EVP_PKEY_get_bits)(const void *key);
	int (*EVP_PKEY_get_group_name)(const void *key, char *name, size_t size, size_t *length);
	const void *(*RSA_get0_n)(const void *key);
	int (*BN_num_bits)(const void *number);
	struct library *next;
};

static struct library *_Atomic libraries;

static struct library *library_of(const struct link_map *map)
{
	struct library *library = libraries;

	while (library && library->map != map)
		library = library->next;
	return library;
}

/* BN_BLINDING_create_param() is given the factors to renew, or NULL if the key has none yet. */
static bool on_new_blinding(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	ft_interval_key_step(ft_call_argument(call, 1) ? FT_KEY_RENEWAL : FT_KEY_FIRST_USE);
	return false;
}

#define FIND(name) (library->name = (void *)ft_symbol_address(object, #name))

void ft_openssl_watch(const struct ft_object *object)
{
	struct library *library = library_of(NULL);
	struct ft_function function;

	if (library_of(object->map))
		return;
	if (!library) {
		library = ft_allocate(sizeof(*library));
		library->next = libraries;
		libraries = library;
	}
	library->watch.enter = on_new_blinding;
	library->is_understood =
		FIND(EVP_MD_CTX_get_pkey_ctx) && FIND(EVP_PKEY_CTX_get0_pkey) &&
		FIND(EVP_PKEY_get0_type_name) && FIND(EVP_PKEY_get_bits) &&
		FIND(EVP_PKEY_get_group_name) && FIND(RSA_get0_n) && FIND(BN_num_bits) &&
		ft_object_function(object, ft_symbol_address(object, "BN_BLINDING_create_param"), 0,
				   &function) &&
		!ft_index_branches_into(object, function.address) &&
		!ft_probe_place(&library->watch, &function);
	library->map = object->map;
}

void ft_openssl_drop(const struct link_map *map)
{
	struct library *library = library_of(map);

	if (library)
		library->map = NULL;
}

static bool is_one_of(const char *name, const char *first, const char *second)
{
	return !strcmp(name, first) || !strcmp(name, second);
}

/* Other types, such as ED25519 or ML-DSA-65, have one size. That of an HMAC key may be secret. */
static int name_key(const struct library *library, const void *key, char *kind)
{
	const char *type = key ? library->EVP_PKEY_get0_type_name(key) : NULL;
	char group[FT_KIND_SIZE];

	if (!type)
		return 0;
	if (is_one_of(type, "RSA", "RSA-PSS") || !strcmp(type, "DSA"))
		return snprintf(kind, FT_KIND_SIZE, "%s-%d", type, library->EVP_PKEY_get_bits(key));
	if (!is_one_of(type, "EC", "SM2"))
		return snprintf(kind, FT_KIND_SIZE, "%s", type);
	/* Curves of one size differ tenfold. */
	if (!library->EVP_PKEY_get_group_name(key, group, sizeof(group), NULL))
		return 0;
	return snprintf(kind, FT_KIND_SIZE, "%s-%s", type, group);
}

static int name_holder(const struct library *library, enum ft_key_holder holder,
		       const struct ft_call *call, char *kind)
{
	void *held = (void *)ft_call_argument(call, holder == FT_IN_RSA ? 4 : 1);
	const void *modulus;

	if (held && holder == FT_IN_DIGEST)
		held = library->EVP_MD_CTX_get_pkey_ctx(held);
	if (!held)
		return 0;
	if (holder != FT_IN_RSA)
		return name_key(library, library->EVP_PKEY_CTX_get0_pkey(held), kind);
	modulus = library->RSA_get0_n(held);
	return modulus ? snprintf(kind, FT_KIND_SIZE, "RSA-%d", library->BN_num_bits(modulus)) : 0;
}

const char *ft_openssl_kind(const struct link_map *map, enum ft_key_holder holder,
			    const struct ft_call *call, char *kind)
{
	const struct library *library = library_of(map);
	int saved_errno = errno, length = 0;

	if (library && library->is_understood)
		length = name_holder(library, holder, call, kind);
	errno = saved_errno;
	return length > 0 && strspn(kind, FT_KIND_LETTERS) == (size_t)length ? kind : NULL;
}
