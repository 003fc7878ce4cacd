/* SPDX-License-Identifier: MIT */
/* The pieces of work that are timed. */
#ifndef SUBJECTS_H
#define SUBJECTS_H

#include "interleave.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const struct subject map_subject, powm_subject, rsa_subject, unblinded_subject,
	ecdsa_subject;

#ifdef __cplusplus
}
#endif

#endif
