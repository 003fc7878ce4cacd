/* SPDX-License-Identifier: MIT */
/* A program of named C tests: with no argument it lists them, with one it runs that test. */
#ifndef EXPECT_H
#define EXPECT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)

static inline void expect(int holds, const char *text, const char *file, int line)
{
	if (!holds) {
		fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
		exit(1);
	}
}

struct test {
	const char *name;
	void (*run)(void);
};

#define TEST(name)                                                                      \
	static void name(void);                                                         \
	static const struct test test_##name                                            \
		__attribute__((used, section("tests"), aligned(16))) = { #name, name }; \
	static void name(void)

extern const struct test __start_tests[], __stop_tests[];

int main(int argc, char **argv) /* NOLINT(misc-definitions-in-headers) */
{
	for (const struct test *test = __start_tests; test < __stop_tests; test++) {
		if (argc == 1) {
			puts(test->name);
		} else if (!strcmp(argv[1], test->name)) {
			test->run();
			return 0;
		}
	}
	return argc != 1;
}

#endif
