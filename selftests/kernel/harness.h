/* SPDX-License-Identifier: MIT */
/* The kernel's test harness, with the patience that an emulator on a loaded host needs. */
#ifndef KSELFTEST_PATIENT_HARNESS_H
#define KSELFTEST_PATIENT_HARNESS_H

#include "support.h"

#include <kselftest_harness.h>

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 300

#endif
