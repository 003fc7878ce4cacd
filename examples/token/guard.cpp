// SPDX-License-Identifier: MIT
// Checks a token by a hash table lookup, whose time follows the bucket's contents, under a guard.
#include <fixedtime.hpp>
#include <iostream>
#include <string>
#include <unordered_set>

// NOLINTNEXTLINE(performance-unnecessary-value-param): FIXED_TIME_KEEP needs a mutable object
static bool is_valid(std::string guess)
{
	static const std::unordered_set<std::string> tokens = { "open sesame", "swordfish" };
	static const fixedtime::interval token("token");
	fixedtime::guard guard(token);

	FIXED_TIME_KEEP(guess);
	bool valid = tokens.count(guess);
	FIXED_TIME_KEEP(valid);
	return valid;
}

int main(int argc, char **argv)
{
	try {
		for (int i = 1; i < argc; i++)
			std::cout << (is_valid(argv[i]) ? "valid\n" : "invalid\n");
	} catch (const fixedtime::error &error) {
		std::cerr << "fixedtime: " << error.what() << '\n';
		return 2;
	}
}
