// SPDX-License-Identifier: MIT
// The C++ half of leakage-scope.
#include <fixedtime.hpp>

#include "scope.h"

uint64_t under_guard(uint64_t turns)
{
	static const fixedtime::interval loop("loop");
	fixedtime::guard guard(loop);

	FIXED_TIME_KEEP(turns);
	uint64_t result = churn(turns);
	FIXED_TIME_KEEP(result);
	return result;
}

uint64_t through_call(uint64_t turns)
{
	static const fixedtime::interval loop("loop");

	return loop.call([=] { return churn(turns); });
}
