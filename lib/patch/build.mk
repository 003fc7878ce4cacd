# SPDX-License-Identifier: MIT
# The probes, which know nothing of policies or of libfixedtime.

PROBE_OBJECTS := $(call objects,$(sort $(wildcard lib/patch/*.[cS])))
