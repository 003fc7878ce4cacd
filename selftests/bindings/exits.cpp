// SPDX-License-Identifier: MIT
// Leaves scopes, guards and calls in every way, and fails unless each took the budget.
#include <cassert>
#include <fixedtime.hpp>
#include <memory>
#include <stdexcept>

using namespace std::chrono_literals;

static const auto budget = 2ms;

template <typename Work> static void padded(Work work, std::chrono::nanoseconds least = budget)
{
	auto start = std::chrono::steady_clock::now();

	try {
		work();
	} catch (const std::domain_error &) {
	}
	assert(std::chrono::steady_clock::now() - start >= least);
}

static void scopes()
{
	padded([] { FIXED_TIME_SCOPE("test"); });
	padded([] {
		for (;;) {
			FIXED_TIME_SCOPE("test");
			break;
		}
	});
	padded([] {
		FIXED_TIME_SCOPE("test");
		FIXED_TIME_SCOPE("test");
		return 1;
	});
	padded([] {
		FIXED_TIME_SCOPE("test");
		throw std::domain_error("");
	});
	padded([] { FIXED_TIME_SCOPE_LENGTH("test", 3); }, budget + 3ms);
}

int main() // NOLINT(bugprone-exception-escape): an escape fails the test
{
	fixed_time_options options = {};

	options.per_unit_ns = 1'000'000;
	const fixedtime::interval test("test", budget, options);

	scopes();
	padded([&] { fixedtime::guard guard(test, 2); }, budget + 2ms);
	padded([&] {
		fixedtime::guard guard(fixedtime::interval("test"));
		throw std::domain_error("");
	});
	padded([&] { assert(*test.call([] { return std::make_unique<int>(7); }) == 7); });
	padded([&] { test.call([] { throw std::domain_error(""); }); });
	assert(test.stats().calls == 10);

	try {
		test.call([] { abort(); }, UINT64_MAX);
	} catch (const fixedtime::error &error) {
		assert(error.code() == std::errc::value_too_large);
		puts(error.what());
	}
}
