// SPDX-License-Identifier: MIT
/* The keys of a policy, and how their values are spelt. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base/error.h"
#include "hook.h"
#include "policy.h"

#define DIGITS "0123456789"
#define MAX_ARGUMENT 16
#define MAX_KEY 32

const struct ft_key_info ft_keys[FT_KEY_COUNT] = {
	[FT_KEY_HOOK] = { "hook", FT_VALUE_HOOK },
	[FT_KEY_PRESET] = { "preset", FT_VALUE_HOOK },
	[FT_KEY_SKIP] = { "skip", FT_VALUE_CONDITION },
	[FT_KEY_LENGTH] = { "length", FT_VALUE_ARGUMENT },
	[FT_KEY_STEP_OF] = { "step_of", FT_VALUE_SECTION },
	[FT_KEY_BUDGET] = { "budget", FT_VALUE_TIME, .reloads = true },
	[FT_KEY_KEY_BUDGETS] = { "key_budgets", FT_VALUE_KEY_BUDGETS, .reloads = true },
	[FT_KEY_WARM_BUDGET] = { "warm_budget", FT_VALUE_TIME, .reloads = true,
				 .mode = FIXED_TIME_MODE_WARM },
	[FT_KEY_PER_UNIT] = { "per_unit", FT_VALUE_TIME, .reloads = true },
	[FT_KEY_PENALTY] = { "penalty", FT_VALUE_TIME, .reloads = true, .fallback = 50000 },
	[FT_KEY_REFILL] = { "refill", FT_VALUE_TIME, .reloads = true, .fallback = 50000 },
	[FT_KEY_MAX_OVERTIMES] = { "max_overtimes", FT_VALUE_COUNT, .reloads = true },
	[FT_KEY_WAIT] = { "wait", FT_VALUE_CHOICE, .choices = { "spin", "sleep" } },
	[FT_KEY_STALLS] = { "stalls", FT_VALUE_CHOICE, .choices = { "", "credit", "absorb" } },
	[FT_KEY_UNTIL] = { "until", FT_VALUE_CHOICE, .choices = { "return", "reply" } },
	[FT_KEY_REQUIRE] = { "require", FT_VALUE_CHOICE,
			     .choices = { "", "padding", "isolation", "exclusive" } },
	[FT_KEY_BLOCKING] = { "blocking", FT_VALUE_CHOICE, .choices = { "allow", "refuse" } },
	[FT_KEY_CLEANSE] = { "cleanse", FT_VALUE_CHOICE, .choices = { "lazy", "eager" } },
	[FT_KEY_PIN] = { "pin", FT_VALUE_CHOICE, .choices = { "", "thread", "call" } },
	[FT_KEY_MODE] = { "mode", FT_VALUE_CHOICE,
			  .choices = { "pad", "warm", "transactional", "constant-trace" } },
	[FT_KEY_ATTEMPTS] = { "attempts", FT_VALUE_COUNT, .reloads = true,
			      .mode = FIXED_TIME_MODE_TRANSACTIONAL, .fallback = 100 },
	[FT_KEY_ARENA] = { "arena", FT_VALUE_COUNT, .mode = FIXED_TIME_MODE_TRANSACTIONAL },
	[FT_KEY_WATCHDOG] = { "watchdog", FT_VALUE_TIME, .reloads = true,
			      .mode = FIXED_TIME_MODE_CONSTANT_TRACE, .fallback = 1000000000 },
	[FT_KEY_RISE] = { "rise", FT_VALUE_CHOICE, .reloads = true, .fallback = 1,
			  .choices = { "no", "yes" } },
	[FT_KEY_RELOAD] = { "reload", FT_VALUE_CHOICE, .fallback = 1, .choices = { "no", "yes" } },
	[FT_KEY_PROFILED_CPU] = { "profiled_cpu", FT_VALUE_TEXT },
	[FT_KEY_PROFILED_BUILDS] = { "profiled_builds", FT_VALUE_TEXT },
	[FT_KEY_PROFILED_CLOCK] = { "profiled_clock", FT_VALUE_TEXT },
};

/* Largest first. The micro sign and the Greek letter look alike, so both are accepted. */
static const struct {
	const char *name;
	uint64_t ns;
} units[] = {
	{ "s", 1000000000 }, { "ms", 1000000 },	  { "us", 1000 },
	{ "\u00b5s", 1000 }, { "\u03bcs", 1000 }, { "ns", 1 },
};

/* tolower() follows the program's locale, in which "I" need not become "i". */
static int lower(char letter)
{
	return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* What follows @word in @text, ignoring case; NULL if @text does not start with it. */
static const char *after(const char *text, const char *word)
{
	for (; *word; text++, word++)
		if (lower(*text) != *word)
			return NULL;
	return text;
}

static bool same(const char *text, const char *word)
{
	text = after(text, word);
	return text && !*text;
}

static const char *after_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

/* Saturates just past the longest time, which is also past every other limit. */
static uint64_t read_number(const char **text)
{
	uint64_t value = 0;

	for (; **text >= '0' && **text <= '9'; ++*text)
		if (value <= FT_MAX_TIME_NS)
			value = value * 10 + (uint64_t)(**text - '0');
	return value;
}

static int parse_time(const char *key, const char *text, uint64_t *ns)
{
	const char *at = text + (*text == '+'), *digits = at, *fraction = "";
	uint64_t whole = read_number(&at), scale = 0;
	bool number = at > digits;

	if (*at == '.') {
		fraction = ++at;
		at += strspn(at, DIGITS);
		number = at > fraction;
	}
	if (*text == '-')
		return ft_fail(EINVAL, "%s \"%.40s\" is negative; write a time above zero", key,
			       text);
	if (!number)
		return ft_fail(EINVAL, "%s \"%.40s\" is not a time; write one like 12ms or 1.5us",
			       key, text);
	if (*at == ',')
		return ft_fail(
			EINVAL,
			"%s \"%.40s\" is ambiguous, as a comma can mark decimals or thousands; write 1.5ms or 1500ms",
			key, text);
	at = after_spaces(at);
	if (!*at)
		return ft_fail(EINVAL, "%s \"%.40s\" has no unit; write %.40sms or %.40sus", key,
			       text, text, text);
	for (size_t i = 0; i < FT_ARRAY_SIZE(units); i++)
		if (same(at, units[i].name))
			scale = units[i].ns;
	if (!scale)
		return ft_fail(EINVAL,
			       "%s \"%.40s\" has the unknown unit \"%.40s\"; write ns, us, ms or s",
			       key, text, at);

	*ns = whole > FT_MAX_TIME_NS / scale ? FT_MAX_TIME_NS + 1 : whole * scale;
	for (; scale > 1 && *fraction >= '0' && *fraction <= '9'; fraction++) {
		scale /= 10;
		*ns += scale * (uint64_t)(*fraction - '0');
	}
	/* Parts of a nanosecond round up: a budget is never cut. */
	*ns += strspn(fraction, "0") < strspn(fraction, DIGITS);
	if (!*ns)
		return ft_fail(EINVAL, "%s \"%.40s\" is zero; write a time above zero", key, text);
	if (*ns > FT_MAX_TIME_NS)
		return ft_fail(EINVAL, "%s \"%.40s\" is too long; write at most 3600s", key, text);
	return 0;
}

static int parse_choice(const struct ft_key_info *key, const char *text, uint64_t *value)
{
	char list[128] = "";
	size_t used = 0;

	for (*value = 0; key->choices[*value]; ++*value) {
		const char *choice = key->choices[*value];

		if (!*choice)
			continue;
		if (same(text, choice))
			return 0;
		used += (size_t)snprintf(list + used, sizeof(list) - used, "%s%s",
					 !used			    ? ""
					 : key->choices[*value + 1] ? ", "
								    : " or ",
					 choice);
	}
	return ft_fail(EINVAL, "%s \"%.40s\" is unknown; write %s", key->name, text, list);
}

/* What follows "argN", or NULL. */
static const char *after_argument(const char *text, uint64_t *number)
{
	text = after(text, "arg");
	if (!text)
		return NULL;
	*number = read_number(&text);
	return *number >= 1 && *number <= MAX_ARGUMENT ? after_spaces(text) : NULL;
}

int ft_value_parse(enum ft_key key, const char *text, uint64_t *value)
{
	const char *name = ft_keys[key].name, *at = text;

	if (!*text)
		return ft_fail(EINVAL, "%s has no value; write one or remove the line", name);

	switch (ft_keys[key].type) {
	case FT_VALUE_TIME:
		return parse_time(name, text, value);
	case FT_VALUE_CHOICE:
		return parse_choice(&ft_keys[key], text, value);
	case FT_VALUE_COUNT:
		*value = read_number(&at);
		if (!*at && *value && *value <= UINT32_MAX)
			return 0;
		return ft_fail(EINVAL,
			       "%s \"%.40s\" is not a count; write a whole number from 1 to %u",
			       name, text, UINT32_MAX);
	case FT_VALUE_ARGUMENT:
		at = after_argument(text, value);
		if (at && !*at)
			return 0;
		return ft_fail(EINVAL, "%s \"%.40s\" is not an argument; write arg1 to arg%d", name,
			       text, MAX_ARGUMENT);
	case FT_VALUE_CONDITION:
		at = after_argument(text, value);
		at = at ? after(at, "==") : NULL;
		if (at && (same(after_spaces(at), "null") || same(after_spaces(at), "0")))
			return 0;
		return ft_fail(EINVAL,
			       "%s \"%.40s\" is not a condition; write one like arg2 == NULL", name,
			       text);
	case FT_VALUE_HOOK:
		if (key == FT_KEY_PRESET)
			return ft_preset_parse(text) < 0 ? -EINVAL : 0;
		return ft_hook_parse(text, &(struct ft_hook_name){ 0 });
	default:
		return 0;
	}
}

int ft_values_check(const uint64_t *value, uint32_t given, enum ft_key *at_fault)
{
	for (*at_fault = 0; *at_fault < FT_KEY_COUNT; ++*at_fault) {
		const struct ft_key_info *key = &ft_keys[*at_fault];

		if (given >> *at_fault & 1 && key->mode && key->mode != value[FT_KEY_MODE])
			return ft_fail(EINVAL,
				       "%s has no effect in this mode; remove it, or set mode = %s",
				       key->name, ft_keys[FT_KEY_MODE].choices[key->mode]);
	}
	*at_fault = FT_KEY_ARENA;
	if (value[FT_KEY_ARENA] > FT_MAX_ARENA)
		return ft_fail(EINVAL, "arena cannot fit in the cache; set at most %d bytes",
			       FT_MAX_ARENA);
	*at_fault = FT_KEY_WARM_BUDGET;
	if (value[FT_KEY_BUDGET] && value[FT_KEY_WARM_BUDGET] > value[FT_KEY_BUDGET])
		return ft_fail(EINVAL,
			       "warm_budget is longer than budget; swap them, or profile again");
	*at_fault = FT_KEY_STALLS;
	if (value[FT_KEY_STALLS] == FIXED_TIME_STALLS_CREDIT && value[FT_KEY_WAIT])
		return ft_fail(
			EINVAL,
			"a sleeping thread cannot be credited for stalls; set stalls = absorb, or wait = spin");
	*at_fault = FT_KEY_CLEANSE;
	if (value[FT_KEY_CLEANSE] && value[FT_KEY_MODE] == FIXED_TIME_MODE_WARM)
		return ft_fail(EINVAL, "an eager cleanse undoes warm mode; remove one of them");
	return 0;
}

void ft_value_format(enum ft_key key, uint64_t value, char *text, size_t size)
{
	size_t unit = 0;

	switch (ft_keys[key].type) {
	case FT_VALUE_TIME:
		while (value % units[unit].ns)
			unit++;
		snprintf(text, size, "%" PRIu64 "%s", value / units[unit].ns, units[unit].name);
		break;
	case FT_VALUE_CHOICE:
		snprintf(text, size, "%s", ft_keys[key].choices[value]);
		break;
	case FT_VALUE_ARGUMENT:
		snprintf(text, size, "arg%" PRIu64, value);
		break;
	case FT_VALUE_CONDITION:
		snprintf(text, size, "arg%" PRIu64 " == NULL", value);
		break;
	default:
		snprintf(text, size, "%" PRIu64, value);
	}
}

static size_t edit_distance(const char *typed, const char *key)
{
	size_t row[MAX_KEY + 1], length = strlen(key);

	for (size_t j = 0; j <= MAX_KEY; j++)
		row[j] = j;
	for (size_t i = 0; typed[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < length && j < MAX_KEY; j++) {
			size_t best = diagonal + (lower(typed[i]) != key[j]);

			diagonal = row[j + 1];
			if (diagonal + 1 < best)
				best = diagonal + 1;
			row[j + 1] = row[j] + 1 < best ? row[j] + 1 : best;
		}
	}
	return row[length < MAX_KEY ? length : MAX_KEY];
}

int ft_key_find(const char *name)
{
	int nearest = 0;

	for (int key = 0; key < FT_KEY_COUNT; key++)
		if (same(name, ft_keys[key].name))
			return key;
	for (int key = 1; key < FT_KEY_COUNT; key++)
		if (edit_distance(name, ft_keys[key].name) <
		    edit_distance(name, ft_keys[nearest].name))
			nearest = key;
	return ft_fail(EINVAL, "unknown key \"%.40s\"; the nearest is \"%s\"", name,
		       ft_keys[nearest].name);
}

int ft_name_check(const char *name)
{
	size_t length = strnlen(name, FT_NAME_SIZE);

	if (!length || length == FT_NAME_SIZE)
		return ft_fail(EINVAL, "the name \"%.40s\" must have 1 to %d bytes", name,
			       FT_NAME_SIZE - 1);
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)name[i] < ' ' || name[i] == '\x7f')
			return ft_fail(EINVAL, "a name holds a control character; remove it");
	return 0;
}
