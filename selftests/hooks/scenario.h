/* SPDX-License-Identifier: MIT */
/* How the files of the caller program register their scenarios. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "subject.h"

#undef NDEBUG
#include <assert.h>

#ifdef __cplusplus
extern "C" {
#endif

struct scenario {
	const char *name;
	void (*run)(void);
};

/* Stops the clock here and not at the scenario's end: this is where an observer would be. */
void observe(void);

#define SCENARIO(name)                                                                    \
	static void scenario_##name(void);                                                \
	static const struct scenario entry_##name                                         \
		__attribute__((used, section("scenarios"))) = { #name, scenario_##name }; \
	static void scenario_##name(void)

#ifdef __cplusplus
}
#endif

#endif
