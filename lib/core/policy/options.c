// SPDX-License-Identifier: MIT
/* Checks the options of an interval made in code. */
#include <errno.h>
#include <string.h>

#include "core/base/error.h"
#include "policy.h"

/* Later fields are optional. */
#define MIN_SIZE offsetof(struct fixed_time_options, mode)
#define MAX_SIZE 4096
#define PIN_FLAGS (FIXED_TIME_PIN_THREAD | FIXED_TIME_PIN_CALL)
#define FLAGS                                                                  \
	(FIXED_TIME_REFUSE_BLOCKING | FIXED_TIME_CLEANSE_EAGERLY | PIN_FLAGS | \
	 FIXED_TIME_KEEP_BUDGET)

static int copy_options(struct fixed_time_options *to, const struct fixed_time_options *from)
{
	if (from->size < MIN_SIZE || from->size > MAX_SIZE)
		return ft_fail(EINVAL, "set size to sizeof(struct fixed_time_options)");
	/* An option from a newer header may be one that the caller's safety rests on. */
	for (size_t i = sizeof(*to); i < from->size; i++)
		if (((const char *)from)[i])
			return ft_fail(EINVAL, "an option is newer than this library; upgrade it");
	memcpy(to, from, from->size < sizeof(*to) ? from->size : sizeof(*to));
	return 0;
}

static int check_value(const struct ft_key_info *key, uint64_t value)
{
	if (key->type == FT_VALUE_TIME && value > FT_MAX_TIME_NS)
		return ft_fail(EINVAL, "%s is over an hour; shorten it", key->name);
	if (key->type == FT_VALUE_CHOICE &&
	    (value >= FT_ARRAY_SIZE(key->choices) || !key->choices[value]))
		return ft_fail(EINVAL, "%s has an unknown value; use its enum", key->name);
	return 0;
}

int ft_options_read(const struct fixed_time_options *options, uint64_t *value)
{
	struct fixed_time_options given = { 0 };
	enum ft_key at_fault;
	uint32_t set = 0;

	if (copy_options(&given, options))
		return -EINVAL;
	if (given.flags & ~FLAGS || (given.flags & PIN_FLAGS) == PIN_FLAGS)
		return ft_fail(EINVAL,
			       "flags has unknown bits, or both kinds of pinning; clear them");
	if (!given.budget_ns)
		return ft_fail(EINVAL, "there is no budget; set budget_ns");
	if (given.mode == FIXED_TIME_MODE_WARM && !given.warm_budget_ns)
		return ft_fail(EINVAL, "warm mode has two budgets; set warm_budget_ns too");

	memset(value, 0, FT_KEY_COUNT * sizeof(*value));
	value[FT_KEY_BUDGET] = given.budget_ns;
	value[FT_KEY_PER_UNIT] = given.per_unit_ns;
	value[FT_KEY_PENALTY] = given.penalty_ns;
	value[FT_KEY_REFILL] = given.refill_ns;
	value[FT_KEY_MAX_OVERTIMES] = given.max_overtimes;
	value[FT_KEY_WAIT] = given.wait;
	value[FT_KEY_STALLS] = given.stalls;
	value[FT_KEY_REQUIRE] = given.require;
	value[FT_KEY_BLOCKING] = !!(given.flags & FIXED_TIME_REFUSE_BLOCKING);
	value[FT_KEY_CLEANSE] = !!(given.flags & FIXED_TIME_CLEANSE_EAGERLY);
	if (given.flags & PIN_FLAGS)
		value[FT_KEY_PIN] = given.flags & FIXED_TIME_PIN_CALL ? FT_PIN_CALL : FT_PIN_THREAD;
	value[FT_KEY_MODE] = given.mode;
	value[FT_KEY_ATTEMPTS] = given.attempts;
	value[FT_KEY_ARENA] = given.arena;
	value[FT_KEY_WARM_BUDGET] = given.warm_budget_ns;
	value[FT_KEY_WATCHDOG] = given.watchdog_ns;
	for (int key = 0; key < FT_KEY_COUNT; key++) {
		if (check_value(&ft_keys[key], value[key]))
			return -EINVAL;
		if (value[key])
			set |= 1U << key;
		else
			value[key] = ft_keys[key].fallback;
	}
	value[FT_KEY_RISE] = !(given.flags & FIXED_TIME_KEEP_BUDGET);
	return ft_values_check(value, set, &at_fault);
}
