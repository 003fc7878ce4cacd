// SPDX-License-Identifier: MIT
/* Turns an interval's settings into a plan, so that no call has to interpret them. */
#include <string.h>
#include <sys/mman.h>

#include "core/kernel/tree.h"
#include "core/modes/mode.h"
#include "core/policy/key_budgets.h"
#include "core/report/profile.h"
#include "plans.h"

#define CHUNK_SIZE 65536

/* The watchdog starts before a core is taken, which it would inherit. Regions load last. */
static const struct ft_mode *const modes[] = {
	&ft_mode_level,		 &ft_mode_cleanse, &ft_mode_transactional,
	&ft_mode_constant_trace, &ft_mode_pin,	   &ft_mode_keys,
	&ft_mode_step,		 &ft_mode_warm,	   &ft_mode_regions,
};

/* Of warm, transactional and constant-trace, a plan has one at most. */
_Static_assert(FT_ARRAY_SIZE(modes) - 2 <= FT_MAX_MODES, "plan.h");

/* A hook may be inside malloc(). */
static void *keep(const void *data, size_t size)
{
	static char *next, *end;
	size_t rounded = size + -size % 64;

	if (rounded > (size_t)(end - next)) {
		next = ft_os_map(CHUNK_SIZE, MAP_PRIVATE);
		end = next ? next + CHUNK_SIZE : NULL;
	}
	if (!next)
		return NULL;
	next += rounded;
	return memcpy(next - rounded, data, size);
}

static int resolve(struct fixed_time_interval *interval, const uint64_t *value,
		   const struct ft_key_budgets *key_budgets)
{
	bool profiles = ft_profile && interval->section;
	struct ft_plan plan = {
		.budget_ns = value[FT_KEY_BUDGET],
		.per_unit_ns = value[FT_KEY_PER_UNIT],
		.penalty_ns = value[FT_KEY_PENALTY],
		.refill_ns = value[FT_KEY_REFILL],
		.sleeps = value[FT_KEY_WAIT] == FIXED_TIME_WAIT_SLEEP,
		.rises = value[FT_KEY_RISE],
		.spares_kernel = value[FT_KEY_MODE] == FIXED_TIME_MODE_WARM,
		.profiles = profiles,
		.rise = &interval->shared->rise,
		.report = profiles ? ft_profile_report : ft_status_report,
		.interval = interval,
		.value = value,
		.key_budgets = key_budgets,
	};
	const struct ft_plan *kept;

	/* A sleeper meets no interrupt and no preemption, so their count would follow the work. */
	plan.absorbs = plan.sleeps || value[FT_KEY_STALLS] == FIXED_TIME_STALLS_ABSORB;
	for (size_t i = 0, count = 0; i < FT_ARRAY_SIZE(modes); i++)
		if (modes[i]->applies(&plan))
			plan.modes[count++] = modes[i];
	kept = keep(&plan, sizeof(plan));
	if (!kept)
		return -ENOMEM;

	/* Whoever has written a new budget has answered the misses of the old one. */
	if (atomic_exchange(&interval->shared->budget_ns, plan.budget_ns) != plan.budget_ns)
		plan.rise->rungs = 0;
	interval->plan = kept;
	return 0;
}

int ft_plan_set(struct fixed_time_interval *interval, const uint64_t *value,
		const char *key_budgets)
{
	struct ft_key_budgets kinds = { 0 }, *kept_kinds = NULL;

	if (key_budgets)
		ft_key_budgets_parse(key_budgets, &kinds);
	if (kinds.count && !(kept_kinds = keep(&kinds, sizeof(kinds))))
		return -ENOMEM;
	value = keep(value, FT_KEY_COUNT * sizeof(*value));
	return value ? resolve(interval, value, kept_kinds) : -ENOMEM;
}

int ft_plan_renew(struct fixed_time_interval *interval)
{
	const struct ft_plan *plan = interval->plan;

	return resolve(interval, plan->value, plan->key_budgets);
}
