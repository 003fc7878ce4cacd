// SPDX-License-Identifier: MIT
/* The RTM instructions. */
#include <cpuid.h>
#include <immintrin.h>

#include "rtm.h"

#define CPUID_EDX_RTM_ALWAYS_ABORT (1U << 11)

bool ft_rtm_offered(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ebx & bit_RTM &&
	       !(edx & CPUID_EDX_RTM_ALWAYS_ABORT);
}

__attribute__((target("rtm"), noinline)) unsigned int ft_rtm_attempt(void (*body)(void *),
								     void *arg)
{
	unsigned int status = _xbegin();

	if (status == _XBEGIN_STARTED) {
		body(arg);
		_xend();
	}
	return status;
}
