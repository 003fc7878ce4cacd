// SPDX-License-Identifier: MIT
/*
 * What is public about a call of the OpenSSL presets: its kind of key, and whether it
 * makes new RSA blinding factors. fixedtime-policy(5) gives the argument for both.
 */
#include "target.h"

#include <core/nest.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* One loaded libcrypto. Its functions are called directly, as a process may hold several. */
struct library {
	struct ft_probe watch;
	const struct link_map *map; /* NULL while it is free for the next one */
	uintptr_t code, code_size;
	bool has_types, is_understood;
	void *(*EVP_MD_CTX_get_pkey_ctx)(const void *digest);
	void *(*EVP_PKEY_CTX_get0_pkey)(void *context);
	const char *(*EVP_PKEY_get0_type_name)(const void *key);
	int (*EVP_PKEY_get_bits)(const void *key);
	int (*EVP_PKEY_get_group_name)(const void *key, char *name, size_t size, size_t *length);
	const void *(*RSA_get0_n)(const void *key);
	int (*BN_num_bits)(const void *number);
	const void *(*EC_KEY_get0_group)(const void *key);
	int (*EC_GROUP_get_curve_name)(const void *group);
	const char *(*OBJ_nid2sn)(int number);
	int (*DSA_bits)(const void *key);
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
	ft_nest_key_step(&ft_self, ft_call_argument(call, 1) ? FT_KEY_RENEWAL : FT_KEY_FIRST_USE);
	return false;
}

#define FIND(name) (library->name = (void *)ft_symbol_address(object, #name))

void ft_openssl_watch(const struct ft_object *object)
{
	struct library *library = library_of(NULL);
	struct ft_function function;
	const Elf64_Phdr *code;

	if (library_of(object->map))
		return;
	if (!library) {
		library = ft_allocate(sizeof(*library));
		library->next = libraries;
		libraries = library;
	}
	library->watch.enter = on_new_blinding;
	library->has_types = FIND(EVP_MD_CTX_get_pkey_ctx) && FIND(EVP_PKEY_CTX_get0_pkey) &&
			     FIND(EVP_PKEY_get0_type_name);
	code = ft_object_segment(object, (uintptr_t)library->EVP_PKEY_get0_type_name);
	library->code = code ? object->map->l_addr + code->p_vaddr : 0;
	library->code_size = code ? code->p_memsz : 0;
	library->is_understood =
		library->has_types && FIND(EVP_PKEY_get_bits) && FIND(EVP_PKEY_get_group_name) &&
		FIND(RSA_get0_n) && FIND(BN_num_bits) && FIND(EC_KEY_get0_group) &&
		FIND(EC_GROUP_get_curve_name) && FIND(OBJ_nid2sn) && FIND(DSA_bits) &&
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

/* Other types, such as ED25519 or ML-DSA-65, have one size. */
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

static const void *key_of_digest(const struct library *library, const void *digest)
{
	void *context = digest ? library->EVP_MD_CTX_get_pkey_ctx(digest) : NULL;

	return context ? library->EVP_PKEY_CTX_get0_pkey(context) : NULL;
}

static int name_curve(const struct library *library, const void *key, char *kind)
{
	const void *group = library->EC_KEY_get0_group(key);
	int curve = group ? library->EC_GROUP_get_curve_name(group) : 0;
	const char *name = curve ? library->OBJ_nid2sn(curve) : NULL;

	return name ? snprintf(kind, FT_KIND_SIZE, "EC-%s", name) : 0;
}

static int name_holder(const struct library *library, const struct ft_key_holder *holder,
		       const struct ft_call *call, char *kind)
{
	void *held = (void *)ft_call_argument(call, holder->argument);
	const void *modulus;

	if (!held)
		return 0;
	switch (holder->type) {
	case FT_IN_DIGEST:
		return name_key(library, key_of_digest(library, held), kind);
	case FT_IN_CONTEXT:
		return name_key(library, library->EVP_PKEY_CTX_get0_pkey(held), kind);
	case FT_IN_EC:
		return name_curve(library, held, kind);
	case FT_IN_DSA:
		return snprintf(kind, FT_KIND_SIZE, "DSA-%d", library->DSA_bits(held));
	case FT_IN_RSA:
		break;
	}
	modulus = library->RSA_get0_n(held);
	return modulus ? snprintf(kind, FT_KIND_SIZE, "RSA-%d", library->BN_num_bits(modulus)) : 0;
}

/*
 * libssl makes the MAC of each CBC record through the calls that sign. With a pad on
 * those, a client could take a signature's budget from a worker with every byte.
 */
bool ft_openssl_digest_is_mac(const struct ft_call *call, uintptr_t symbol)
{
	const struct library *library = libraries;
	const char *type;
	const void *key;

	while (library && !(library->map && symbol - library->code < library->code_size))
		library = library->next;
	if (!library || !library->has_types)
		return false;
	key = key_of_digest(library, (const void *)ft_call_argument(call, 1));
	type = key ? library->EVP_PKEY_get0_type_name(key) : NULL;
	return type && (is_one_of(type, "HMAC", "CMAC") || is_one_of(type, "POLY1305", "SIPHASH"));
}

const char *ft_openssl_kind(const struct link_map *map, const struct ft_key_holder *holder,
			    const struct ft_call *call, char *kind)
{
	const struct library *library = library_of(map);
	int saved_errno = errno, length = 0;

	if (library && library->is_understood)
		length = name_holder(library, holder, call, kind);
	errno = saved_errno;
	return length > 0 && strspn(kind, FT_KIND_LETTERS) == (size_t)length ? kind : NULL;
}
