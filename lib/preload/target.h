/* SPDX-License-Identifier: MIT */
/* Targets: the functions that a policy's hook and preset lines name. */
#ifndef FIXEDTIME_TARGET_H
#define FIXEDTIME_TARGET_H

#include "patch/object.h"
#include "patch/probe.h"

#include <core/policy/hook.h>
#include <core/private.h>

#define FT_EXIT_REFUSED 2

/* Where a function of OpenSSL has its key: in an EVP_MD_CTX, an EVP_PKEY_CTX, an RSA and so on. */
struct ft_key_holder {
	enum { FT_IN_DIGEST, FT_IN_CONTEXT, FT_IN_RSA, FT_IN_EC, FT_IN_DSA } type;
	unsigned int argument;
};

struct ft_target {
	const struct ft_hook *hook;
	const char *policy;
	const char *text; /* as "fixedtime status" shows it */
	enum ft_hook_kind kind;
	bool is_optional; /* only some builds of its library have it */

	const char *library; /* NULL: any object with @build_id */
	const char *symbol; /* NULL: the function at @offset */
	const char *version; /* NULL: every version */
	const char *build_id;
	uint64_t offset;

	/* For a function that no symbol names: finds it, starting from @symbol. */
	uintptr_t (*locate)(const struct ft_target *target, const struct ft_object *object,
			    uintptr_t symbol);

	/* Calls that get no pad. @symbol is the address of the symbol that the target names. */
	unsigned int unless_null_arg;
	bool (*is_public)(const struct ft_call *call, uintptr_t symbol);

	const struct ft_key_holder *key_holder;

	struct fixed_time_interval *interval;
	unsigned int sites; /* how many functions are patched for it now */
	struct ft_target *next;
};

/* main.c */

/* The native targets, and a bit for each enum ft_hook_kind that the policy has. */
extern struct ft_target *ft_targets;
extern unsigned int ft_hook_kinds;

/* Why this process cannot be protected, or NULL. It may run until a hook turns out to be for it. */
extern const char *ft_policy_problem;

/* memory.c: none of it is ever freed. Callers serialise, as the dynamic loader's lock does. */

/* Zeroed memory, or a refusal. */
void *ft_allocate(size_t size);
char *ft_copy(const char *text, size_t length);
char *ft_join(const char *first, const char *second, const char *third);
const char *ft_absolute(const char *path, const char *folder);

/* names.c */

enum ft_match {
	FT_MATCH_NONE,
	FT_MATCH_NAMED,
	FT_MATCH_KIN, /* another version or copy, which is hooked if it has the function */
};

/* Zero it for each object. */
struct ft_last_match {
	const char *library;
	enum ft_match match;
};

enum ft_match ft_target_match(const struct ft_target *target, const struct ft_object *object,
			      struct ft_last_match *last);

/* target.c */

/* Fills in the kind and the names from @target->text, or refuses it. */
void ft_target_parse(struct ft_target *target);

/* Hooks the target's functions if @object is its library, or refuses. */
void ft_target_place(struct ft_target *target, const struct ft_object *object, enum ft_match match);

/* ft_refuse(), with the policy line and the target in front. */
void ft_target_refuse(const struct ft_target *target, const char *format, ...)
	__attribute__((noreturn, format(printf, 2, 3)));

/* site.c */

/* Pads every call of @function with the target's interval, or refuses. */
void ft_site_add(struct ft_target *target, const struct ft_object *object,
		 const struct ft_function *function, uintptr_t symbol);

/* Forgets the sites of an object that has been unloaded. */
void ft_sites_drop(const struct link_map *map);

/* In the child of a fork: frees what the calls of the other threads have taken. */
void ft_sites_fork(void);

/* contexts.c */

/* Call it for each object. */
void ft_contexts_watch(const struct ft_object *object);

/* From now on, the program's signal handlers run through ft_frames_interrupt(). */
void ft_contexts_wrap_handlers(void);

/* endings.c */

/* Call it for each object. */
void ft_endings_watch(const struct ft_object *object);

/* Pads the open calls before an exec. */
void ft_endings_exec(void);

/* presets.c */

/* The templates of the preset that @line names, ending in one with no text; or refuses. */
const struct ft_target *ft_preset_find(const struct ft_target *line);

/* openssl.c */

/* Call it once the hooks of a libcrypto are placed. If it fails, no call has a kind of key. */
void ft_openssl_watch(const struct ft_object *object);
void ft_openssl_drop(const struct link_map *map);

/* Names the key of a call into @map in @kind, which has FT_KIND_SIZE bytes; or returns NULL. */
const char *ft_openssl_kind(const struct link_map *map, const struct ft_key_holder *holder,
			    const struct ft_call *call, char *kind);

/* Whether a call of the EVP_DigestSign family makes a MAC, and no signature. */
bool ft_openssl_digest_is_mac(const struct ft_call *call, uintptr_t symbol);

/* nginx.c */

uintptr_t ft_nginx_locate_handler(const struct ft_target *target, const struct ft_object *object,
				  uintptr_t module);
bool ft_nginx_has_no_realm(const struct ft_call *call, uintptr_t module);

#endif
