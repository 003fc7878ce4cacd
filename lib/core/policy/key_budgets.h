/* SPDX-License-Identifier: MIT */
/* The value of "key_budgets": a budget for each kind of private key, and for its public steps. */
#ifndef FT_KEY_BUDGETS_H
#define FT_KEY_BUDGETS_H

#include "core/private.h"

#define FT_MAX_KINDS 32

struct ft_key_budget {
	char kind[FT_KIND_SIZE];
	uint64_t ns[FT_KEY_STEPS]; /* 0 where the policy gives none */
};

struct ft_key_budgets {
	size_t count;
	struct ft_key_budget kinds[FT_MAX_KINDS];
};

/* On failure, sets an error that the caller prefixes with the place. "none" has no kinds. */
int ft_key_budgets_parse(const char *text, struct ft_key_budgets *out);

/* The canonical spelling. */
void ft_key_budgets_format(const struct ft_key_budgets *budgets, char *text, size_t size);

/* NULL if @budgets, which may be NULL, has no such kind. */
const struct ft_key_budget *ft_key_budgets_find(const struct ft_key_budgets *budgets,
						const char *kind);

#endif
