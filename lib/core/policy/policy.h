/* SPDX-License-Identifier: MIT */
/* A policy file, parsed. Every language reads policies through this one parser. */
#ifndef FT_POLICY_H
#define FT_POLICY_H

#include <sys/stat.h>

#include "core/private.h"

#define FT_SYSTEM_POLICY "/etc/fixedtime/policy.ini"

#define FT_MAX_POLICY_SIZE (1 << 20)
#define FT_MAX_LINE 4096
#define FT_MAX_SECTIONS 512
#define FT_MAX_HOOKS 512
#define FT_MAX_ARENA 32768
#define FT_NAME_SIZE 128
#define FT_MAX_TIME_NS 3600000000000ULL

/* In the order of the canonical form. */
enum ft_key {
	FT_KEY_HOOK,
	FT_KEY_PRESET,
	FT_KEY_SKIP,
	FT_KEY_LENGTH,
	FT_KEY_STEP_OF,
	FT_KEY_BUDGET,
	FT_KEY_KEY_BUDGETS,
	FT_KEY_WARM_BUDGET,
	FT_KEY_PER_UNIT,
	FT_KEY_PENALTY,
	FT_KEY_REFILL,
	FT_KEY_MAX_OVERTIMES,
	FT_KEY_WAIT,
	FT_KEY_STALLS,
	FT_KEY_UNTIL,
	FT_KEY_REQUIRE,
	FT_KEY_BLOCKING,
	FT_KEY_CLEANSE,
	FT_KEY_PIN,
	FT_KEY_MODE,
	FT_KEY_ATTEMPTS,
	FT_KEY_ARENA,
	FT_KEY_WATCHDOG,
	FT_KEY_RISE,
	FT_KEY_RELOAD,
	FT_KEY_PROFILED_CPU,
	FT_KEY_PROFILED_BUILDS,
	FT_KEY_PROFILED_CLOCK,
	FT_KEY_COUNT,
};

enum { FT_PIN_AUTO, FT_PIN_THREAD, FT_PIN_CALL };
enum { FT_UNTIL_RETURN, FT_UNTIL_REPLY };

struct ft_key_info {
	const char *name;
	enum {
		FT_VALUE_HOOK,
		FT_VALUE_TEXT,
		FT_VALUE_TIME,
		FT_VALUE_COUNT,
		FT_VALUE_CHOICE, /* an index into @choices */
		FT_VALUE_ARGUMENT,
		FT_VALUE_CONDITION,
		FT_VALUE_SECTION, /* its place in the file, from 1 */
		FT_VALUE_KEY_BUDGETS, /* the number of kinds */
	} type;
	bool reloads; /* an edit takes effect in a running process */
	enum fixed_time_mode mode; /* the only one that uses the key; PAD if all do */
	uint64_t fallback;
	const char *choices[5];
};

extern const struct ft_key_info ft_keys[FT_KEY_COUNT];

struct ft_section {
	const char *name;
	unsigned int line;
	unsigned int key_line[FT_KEY_COUNT]; /* 0 if the key is absent */
	const char *text[FT_KEY_COUNT];
	uint64_t value[FT_KEY_COUNT];
};

struct ft_policy {
	size_t mapped_size;
	struct stat file;
	size_t section_count, hook_count;
	struct ft_section sections[FT_MAX_SECTIONS];
	struct ft_hook hooks[FT_MAX_HOOKS];
	char text[]; /* the file; every string above points into it */
};

/* Reads a file that only root, this user or @owner can write. */
int ft_policy_read(const char *path, uid_t owner, bool need_budgets, struct ft_policy **out);
void ft_policy_free(struct ft_policy *policy);

/* Parses @size bytes of @policy->text, which has room for one more. */
int ft_policy_parse(struct ft_policy *policy, size_t size, const char *path);

/* Only "fixedtime profile" may use a policy that fails this. */
int ft_policy_check_budgets(const struct ft_policy *policy, const char *path);

const struct ft_section *ft_policy_find(const struct ft_policy *policy, const char *name);

/* These set an error that the caller prefixes with the place. */
int ft_name_check(const char *name);
int ft_key_find(const char *name);
int ft_value_parse(enum ft_key key, const char *text, uint64_t *value);

/* Turns options given in code into values by enum ft_key. */
int ft_options_read(const struct fixed_time_options *options, uint64_t *value);

/* Checks values against one another. @given has a bit for each key that was set. */
int ft_values_check(const uint64_t *value, uint32_t given, enum ft_key *at_fault);

void ft_value_format(enum ft_key key, uint64_t value, char *text, size_t size);

#endif
