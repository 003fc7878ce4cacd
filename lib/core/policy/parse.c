// SPDX-License-Identifier: MIT
/* Turns a policy's text into sections and hooks. */
#include <errno.h>
#include <string.h>

#include "core/base/error.h"
#include "hook.h"
#include "key_budgets.h"
#include "policy.h"

#define BLANKS " \t"

struct parser {
	struct ft_policy *policy;
	struct ft_section *section;
	char *next, *end;
	unsigned int line_number;
	char *line; /* without its comment and its outer blanks */
};

const struct ft_section *ft_policy_find(const struct ft_policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->section_count; i++)
		if (!strcmp(policy->sections[i].name, name))
			return &policy->sections[i];
	return NULL;
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

/* A comment starts a line or follows a blank: "java:CLASS#METHOD" holds none. */
static void cut_comment(char *line)
{
	for (char *at = line; (at = strpbrk(at, "#;")); at++) {
		if (at == line || strchr(BLANKS "]", at[-1])) {
			*at = '\0';
			return;
		}
	}
}

/* Editors add a byte-order mark, and text pasted from a document has no-break spaces. */
static void blank_invisibles(char *line)
{
	static const char *const marks[] = { "\ufeff", "\u00a0", "\u202f" };

	for (size_t i = 0; i < FT_ARRAY_SIZE(marks); i++)
		for (char *at = line; (at = strstr(at, marks[i]));)
			memset(at, ' ', strlen(marks[i]));
}

static int take_line(struct parser *parser)
{
	char *line = parser->next, *end = line + strcspn(line, "\r\n");

	parser->line_number++;
	if (!*end && end < parser->end)
		return ft_fail(EINVAL,
			       "this is not UTF-8 text, as it holds a zero byte; save it as UTF-8");
	if (end - line > FT_MAX_LINE)
		return ft_fail(EINVAL, "the line is longer than the limit of %d bytes",
			       FT_MAX_LINE);
	parser->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
	*end = '\0';
	blank_invisibles(line);
	cut_comment(line);
	parser->line = trim(line);
	return 0;
}

static int open_section(struct parser *parser)
{
	struct ft_policy *policy = parser->policy;
	char *close = strchr(parser->line, ']'), *name;
	const struct ft_section *twin;

	if (!close || close[1])
		return ft_fail(EINVAL, "\"%.40s\" is not a section; write [NAME] alone on a line",
			       parser->line);
	*close = '\0';
	name = trim(parser->line + 1);
	if (ft_name_check(name))
		return -EINVAL;
	twin = ft_policy_find(policy, name);
	if (twin)
		return ft_fail(EINVAL,
			       "duplicate section [%s], first on line %u; merge them or rename one",
			       name, twin->line);
	if (policy->section_count == FT_MAX_SECTIONS)
		return ft_fail(EINVAL, "more sections than the limit of %d; split the policy",
			       FT_MAX_SECTIONS);

	parser->section = &policy->sections[policy->section_count++];
	*parser->section = (struct ft_section){ .name = name, .line = parser->line_number };
	for (int key = 0; key < FT_KEY_COUNT; key++)
		parser->section->value[key] = ft_keys[key].fallback;
	return 0;
}

static int add_hook(struct parser *parser, const char *text, bool is_preset)
{
	struct ft_policy *policy = parser->policy;

	for (size_t i = 0; i < policy->hook_count; i++)
		if (!strcmp(policy->hooks[i].text, text))
			return ft_fail(EINVAL,
				       "\"%.200s\" is already hooked on line %u; remove one", text,
				       policy->hooks[i].line);
	if (policy->hook_count == FT_MAX_HOOKS)
		return ft_fail(EINVAL, "more hooks than the limit of %d; split the policy",
			       FT_MAX_HOOKS);
	policy->hooks[policy->hook_count++] = (struct ft_hook){ .section = parser->section->name,
								.text = text,
								.line = parser->line_number,
								.is_preset = is_preset };
	return 0;
}

static int count_kinds(const char *text, uint64_t *count)
{
	struct ft_key_budgets budgets;
	int error = ft_key_budgets_parse(text, &budgets);

	*count = budgets.count;
	return error;
}

static int set_key(struct parser *parser, const char *name, const char *text)
{
	struct ft_section *section = parser->section;
	int key = ft_key_find(name);

	if (key < 0)
		return key;
	if (!section)
		return ft_fail(EINVAL, "%s is outside any section; write [NAME] above it", name);
	if (section->key_line[key] && ft_keys[key].type != FT_VALUE_HOOK)
		return ft_fail(EINVAL, "%s is already set on line %u; remove one", name,
			       section->key_line[key]);
	if (ft_value_parse(key, text, &section->value[key]))
		return -EINVAL;
	if (key == FT_KEY_KEY_BUDGETS && count_kinds(text, &section->value[key]))
		return -EINVAL;
	section->key_line[key] = parser->line_number;
	section->text[key] = text;
	return ft_keys[key].type == FT_VALUE_HOOK ? add_hook(parser, text, key == FT_KEY_PRESET)
						  : 0;
}

static int parse_line(struct parser *parser)
{
	int error = take_line(parser);
	char *separator;

	if (error || !*parser->line)
		return error;
	if (*parser->line == '[')
		return open_section(parser);
	separator = strpbrk(parser->line, "=:");
	if (!separator)
		return ft_fail(EINVAL, "\"%.40s\" is not a setting; write KEY = VALUE",
			       parser->line);
	*separator = '\0';
	return set_key(parser, trim(parser->line), trim(separator + 1));
}

static int check_arguments(struct parser *parser, const struct ft_section *section)
{
	const char *key = section->key_line[FT_KEY_LENGTH] ? "length" : "skip";
	const struct ft_policy *policy = parser->policy;
	struct ft_hook_name name;

	for (const struct ft_hook *hook = policy->hooks; hook < policy->hooks + policy->hook_count;
	     hook++) {
		if (hook->section != section->name || hook->is_preset ||
		    ft_hook_parse(hook->text, &name) || name.kind == FT_HOOK_NATIVE)
			continue;
		parser->line_number = hook->line;
		return ft_fail(EINVAL,
			       "cannot hook %.200s: \"%s\" is for native hooks only; remove it",
			       hook->text, key);
	}
	return 0;
}

static int check_until_reply(struct parser *parser, const struct ft_section *section)
{
	const struct ft_policy *policy = parser->policy;
	struct ft_hook_name name;

	parser->line_number = section->key_line[FT_KEY_UNTIL];
	if (!section->key_line[FT_KEY_HOOK] && !section->key_line[FT_KEY_PRESET])
		return ft_fail(
			EINVAL,
			"[%s] has no hook, so the program itself ends it; add one, or remove until = reply",
			section->name);
	if (section->value[FT_KEY_MODE] == FIXED_TIME_MODE_CONSTANT_TRACE)
		return ft_fail(
			EINVAL,
			"until = reply takes in the callers' code, which has no constant trace; use mode = pad");
	for (const struct ft_hook *hook = policy->hooks; hook < policy->hooks + policy->hook_count;
	     hook++)
		if (hook->section == section->name && !hook->is_preset &&
		    !ft_hook_parse(hook->text, &name) && name.kind == FT_HOOK_JAVA)
			return ft_fail(
				EINVAL,
				"until = reply cannot hold %.200s, as Java servers often reply from another thread; remove it, or hold the reply in nginx",
				hook->text);
	return 0;
}

static int check_key_budgets(struct parser *parser, const struct ft_section *section)
{
	const struct ft_policy *policy = parser->policy;

	parser->line_number = section->key_line[FT_KEY_KEY_BUDGETS];
	if (section->value[FT_KEY_MODE] || section->value[FT_KEY_UNTIL])
		return ft_fail(
			EINVAL,
			"key_budgets needs mode = pad and until = return; remove it, and profile again");
	for (const struct ft_hook *hook = policy->hooks; hook < policy->hooks + policy->hook_count;
	     hook++)
		if (hook->section == section->name && hook->is_preset &&
		    !strncmp(hook->text, "openssl-", strlen("openssl-")))
			return 0;
	return ft_fail(EINVAL, "only the OpenSSL presets know a call's key; remove key_budgets");
}

static int link_step(struct parser *parser, struct ft_section *step)
{
	const char *name = step->text[FT_KEY_STEP_OF];
	const struct ft_section *outer = ft_policy_find(parser->policy, name);

	parser->line_number = step->key_line[FT_KEY_STEP_OF];
	if (!outer)
		return ft_fail(
			EINVAL,
			"there is no section [%.200s]; name the one that this step runs in, without brackets",
			name);
	if (outer->key_line[FT_KEY_STEP_OF])
		return ft_fail(EINVAL,
			       "[%s] is a step itself; name the section that holds them all", name);
	if (outer->value[FT_KEY_MODE] || step->value[FT_KEY_MODE] || step->value[FT_KEY_UNTIL])
		return ft_fail(
			EINVAL,
			"a step needs until = return, and mode = pad here and in [%s]; set that, or remove step_of",
			name);
	step->value[FT_KEY_STEP_OF] = (uint64_t)(outer - parser->policy->sections) + 1;
	return 0;
}

/* Refuses keys that would have no effect, or that lack another. */
static int check_section(struct parser *parser, struct ft_section *section)
{
	const unsigned int *line = section->key_line;
	bool hooked = line[FT_KEY_HOOK] || line[FT_KEY_PRESET];
	enum ft_key at_fault;
	uint32_t given = 0;

	for (int key = 0; key < FT_KEY_COUNT; key++)
		given |= line[key] ? 1U << key : 0;
	if (ft_values_check(section->value, given, &at_fault)) {
		parser->line_number = line[at_fault];
		return -EINVAL;
	}
	parser->line_number = line[FT_KEY_MODE];
	if (hooked && section->value[FT_KEY_MODE] == FIXED_TIME_MODE_TRANSACTIONAL)
		return ft_fail(EINVAL, "a hook cannot run in a transaction; use mode = pad");
	if (hooked && section->value[FT_KEY_MODE] == FIXED_TIME_MODE_WARM)
		return ft_fail(EINVAL, "a hook cannot declare tables to warm; use mode = pad");
	if (section->value[FT_KEY_UNTIL] == FT_UNTIL_REPLY && check_until_reply(parser, section))
		return -EINVAL;
	if (section->value[FT_KEY_KEY_BUDGETS] && check_key_budgets(parser, section))
		return -EINVAL;
	if (line[FT_KEY_STEP_OF] && link_step(parser, section))
		return -EINVAL;
	parser->line_number = line[FT_KEY_SKIP] ? line[FT_KEY_SKIP] : line[FT_KEY_LENGTH];
	if (parser->line_number && !line[FT_KEY_HOOK])
		return ft_fail(
			EINVAL,
			"[%s] names an argument but has no hook; add one or remove this line",
			section->name);
	if (parser->line_number && check_arguments(parser, section))
		return -EINVAL;
	parser->line_number = section->line;
	if (line[FT_KEY_PER_UNIT] && line[FT_KEY_HOOK] && !line[FT_KEY_LENGTH])
		return ft_fail(EINVAL,
			       "[%s] has per_unit but no length; add one like length = arg2",
			       section->name);
	return 0;
}

static const char *missing_time(const struct ft_section *section)
{
	const unsigned int *line = section->key_line;

	if (!line[FT_KEY_BUDGET])
		return "budget";
	if (section->value[FT_KEY_MODE] == FIXED_TIME_MODE_WARM && !line[FT_KEY_WARM_BUDGET])
		return "warm_budget";
	return line[FT_KEY_LENGTH] && !line[FT_KEY_PER_UNIT] ? "per_unit" : NULL;
}

int ft_policy_check_budgets(const struct ft_policy *policy, const char *path)
{
	for (size_t i = 0; i < policy->section_count; i++) {
		const struct ft_section *section = &policy->sections[i];
		const char *missing = missing_time(section);

		if (missing)
			return ft_fail(
				EINVAL,
				"%s:%u: [%s] has no %s; write one, or run \"fixedtime profile\"",
				path, section->line, section->name, missing);
	}
	return 0;
}

static void pass_to_hooks(struct ft_policy *policy, const struct ft_section *section)
{
	for (struct ft_hook *hook = policy->hooks; hook < policy->hooks + policy->hook_count;
	     hook++) {
		if (hook->section != section->name)
			continue;
		hook->until_reply = section->value[FT_KEY_UNTIL] == FT_UNTIL_REPLY;
		/* A preset's functions have other arguments: a stray zero would skip the pad. */
		if (!hook->is_preset) {
			hook->length_arg = (unsigned int)section->value[FT_KEY_LENGTH];
			hook->unless_null_arg = (unsigned int)section->value[FT_KEY_SKIP];
		}
	}
}

int ft_policy_parse(struct ft_policy *policy, size_t size, const char *path)
{
	struct parser parser = { .policy = policy,
				 .next = policy->text,
				 .end = policy->text + size };
	int error = 0;

	policy->text[size] = '\0';
	while (!error && parser.next < parser.end)
		error = parse_line(&parser);
	if (!error && !policy->section_count)
		return ft_fail(
			EINVAL,
			"%s:1: the policy has no section, so it protects nothing; add [NAME]",
			path);
	for (size_t i = 0; !error && i < policy->section_count; i++)
		error = check_section(&parser, &policy->sections[i]);
	if (error)
		return ft_fail(-error, "%s:%u: %s", path, parser.line_number, fixed_time_error());

	for (size_t i = 0; i < policy->section_count; i++)
		pass_to_hooks(policy, &policy->sections[i]);
	return 0;
}
