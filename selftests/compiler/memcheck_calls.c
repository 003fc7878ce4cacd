// SPDX-License-Identifier: MIT
/*
 * Under memcheck: calls each function with its secrets undefined, and prints its error count and
 * its address.
 */
#include <stdio.h>
#include <valgrind/memcheck.h>

#include "calls.h"

int main(int argc, char **argv)
{
	if (argc < 3 || !RUNNING_ON_VALGRIND)
		errx(2, "usage: valgrind memcheck-calls LIBRARY FUNCTION...");
	for (int i = 2; i < argc; i++) {
		void *function = symbol_of(argv[1], argv[i]);
		unsigned int before = VALGRIND_COUNT_ERRORS;
		union secret secret;

		for (size_t at = 0; at < sizeof(secret); at++)
			secret.bytes[at] = 37 * at + 11;
		VALGRIND_MAKE_MEM_UNDEFINED(&secret, sizeof(secret));
		caller_of(argv[i])(function, &secret);
		printf("%u %p\n", VALGRIND_COUNT_ERRORS - before, function);
	}
	return 0;
}
