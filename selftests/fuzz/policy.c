// SPDX-License-Identifier: MIT
/* A libFuzzer target: any text is refused with a line number, or has values that read back. */
#include <stdlib.h>
#include <string.h>

#include "core/policy/policy.h"

static void check_values(const struct ft_section *section)
{
	for (int key = 0; key < FT_KEY_COUNT; key++) {
		uint64_t again = 0;
		char text[32];

		if (!section->key_line[key] || ft_keys[key].type <= FT_VALUE_TEXT)
			continue;
		ft_value_format(key, section->value[key], text, sizeof(text));
		if (ft_value_parse(key, text, &again) || again != section->value[key])
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ft_policy *policy = malloc(sizeof(*policy) + size + 1);

	if (!policy)
		abort();
	policy->section_count = policy->hook_count = 0;
	memcpy(policy->text, data, size);
	if (ft_policy_parse(policy, size, "F") || ft_policy_check_budgets(policy, "F")) {
		if (strncmp(fixed_time_error(), "F:", 2) != 0 ||
		    strtol(fixed_time_error() + 2, NULL, 10) < 1)
			abort();
	} else {
		for (size_t i = 0; i < policy->section_count; i++) {
			if (!policy->sections[i].value[FT_KEY_BUDGET])
				abort();
			check_values(&policy->sections[i]);
		}
	}
	free(policy);
	return 0;
}
