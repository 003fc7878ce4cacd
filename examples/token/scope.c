// SPDX-License-Identifier: MIT
/* Checks a token with a comparison that stops at the first wrong byte, inside a scope. */
#include <fixedtime.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool is_valid(const char *guess)
{
	bool valid;

	FIXED_TIME_SCOPE("token");
	FIXED_TIME_KEEP(guess);
	valid = strcmp(guess, "open sesame") == 0;
	FIXED_TIME_KEEP(valid);
	return valid;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		puts(is_valid(argv[i]) ? "valid" : "invalid");
	return 0;
}
