// SPDX-License-Identifier: MIT
/* The RTM instructions. */
#include <cpuid.h>
#include <immintrin.h>

#include "rtm.h"

#define CPUID_EDX_RTM_ALWAYS_ABORT (1U << 11)

_Static_assert(FT_RTM_COMMITTED == _XBEGIN_STARTED && FT_RTM_EXPLICIT == _XABORT_EXPLICIT &&
		       FT_RTM_CONFLICT == _XABORT_CONFLICT && FT_RTM_CAPACITY == _XABORT_CAPACITY,
	       "the status is the CPU's");

bool ft_rtm_offered(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ebx & bit_RTM &&
	       !(edx & CPUID_EDX_RTM_ALWAYS_ABORT);
}

__attribute__((target("rtm"), noipa)) unsigned int ft_rtm_attempt(void (*body)(void *), void *arg)
{
	unsigned int status = _xbegin();

	if (status == _XBEGIN_STARTED) {
		body(arg);
		_xend();
	}
	return status;
}
