// SPDX-License-Identifier: MIT
/* Reads and keeps lists such as "RSA-2048 800us, RSA-2048/renewal 450us, EC-prime256v1 50us". */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "core/base/error.h"
#include "key_budgets.h"
#include "policy.h"

#define BLANKS " \t"
#define MAX_ENTRY 96

static const char *const suffixes[FT_KEY_STEPS] = {
	[FT_KEY_NO_STEP] = "",
	[FT_KEY_RENEWAL] = "/renewal",
	[FT_KEY_FIRST_USE] = "/first-use",
};

const struct ft_key_budget *ft_key_budgets_find(const struct ft_key_budgets *budgets,
						const char *kind)
{
	for (size_t i = 0; budgets && i < budgets->count; i++)
		if (!strcmp(budgets->kinds[i].kind, kind))
			return &budgets->kinds[i];
	return NULL;
}

/* NULL if the table is full. */
static struct ft_key_budget *find_or_add(struct ft_key_budgets *budgets, const char *kind)
{
	const struct ft_key_budget *known = ft_key_budgets_find(budgets, kind);
	size_t place = known ? (size_t)(known - budgets->kinds) : budgets->count;

	if (place == FT_MAX_KINDS)
		return NULL;
	if (!known) {
		snprintf(budgets->kinds[place].kind, FT_KIND_SIZE, "%.*s", FT_KIND_SIZE - 1, kind);
		budgets->count = place + 1;
	}
	return &budgets->kinds[place];
}

static int parse_entry(char *entry, struct ft_key_budgets *out)
{
	size_t length = strspn(entry, FT_KIND_LETTERS), named = strcspn(entry, BLANKS);
	const char *time = entry + named + strspn(entry + named, BLANKS);
	struct ft_key_budget *budget;
	enum ft_key_step step = 0;
	uint64_t ns;

	if (!length || length >= FT_KIND_SIZE || !*time)
		return ft_fail(
			EINVAL,
			"key_budgets has \"%.60s\"; write a kind and a time between commas, as in RSA-2048 1.5ms",
			entry);
	entry[named] = '\0';
	while (step < FT_KEY_STEPS && strcmp(entry + length, suffixes[step]) != 0)
		step++;
	if (step == FT_KEY_STEPS)
		return ft_fail(EINVAL, "key_budgets has \"%.60s\"; write KIND, KIND%s or KIND%s",
			       entry, suffixes[FT_KEY_RENEWAL], suffixes[FT_KEY_FIRST_USE]);
	if (ft_value_parse(FT_KEY_BUDGET, time, &ns))
		return ft_fail(EINVAL, "key_budgets, at %s: %s", entry, fixed_time_error());
	entry[length] = '\0';
	budget = find_or_add(out, entry);
	if (!budget)
		return ft_fail(EINVAL, "key_budgets has more kinds than the limit of %d; drop some",
			       FT_MAX_KINDS);
	if (budget->ns[step])
		return ft_fail(EINVAL, "key_budgets has %s%s twice; remove one", entry,
			       suffixes[step]);
	budget->ns[step] = ns;
	return 0;
}

int ft_key_budgets_parse(const char *text, struct ft_key_budgets *out)
{
	memset(out, 0, sizeof(*out));
	if (!strcasecmp(text, "none"))
		return 0;
	do {
		char entry[MAX_ENTRY];
		size_t length;

		text += strspn(text, BLANKS);
		length = strcspn(text, ",");
		while (length && strchr(BLANKS, text[length - 1]))
			length--;
		if (length >= sizeof(entry))
			return ft_fail(EINVAL,
				       "key_budgets has \"%.60s...\"; put commas between them",
				       text);
		memcpy(entry, text, length);
		entry[length] = '\0';
		if (parse_entry(entry, out))
			return -EINVAL;
		text += strcspn(text, ",");
	} while (*text++);

	for (size_t i = 0; i < out->count; i++)
		if (!out->kinds[i].ns[FT_KEY_NO_STEP])
			return ft_fail(
				EINVAL,
				"key_budgets has a step of %s, but not that kind itself; add it with its time",
				out->kinds[i].kind);
	return 0;
}

void ft_key_budgets_format(const struct ft_key_budgets *budgets, char *text, size_t size)
{
	size_t used = 0;

	snprintf(text, size, "none");
	for (size_t i = 0; i < budgets->count; i++) {
		for (int step = 0; step < FT_KEY_STEPS && used < size; step++) {
			char time[32];

			if (!budgets->kinds[i].ns[step])
				continue;
			ft_value_format(FT_KEY_BUDGET, budgets->kinds[i].ns[step], time,
					sizeof(time));
			used += (size_t)snprintf(text + used, size - used, "%s%s%s %s",
						 used ? ", " : "", budgets->kinds[i].kind,
						 suffixes[step], time);
		}
	}
}
