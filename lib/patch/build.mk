# SPDX-License-Identifier: MIT
# The probes, which know nothing of policies or of libfixedtime. Link them with $(PROBE_LIBS).

PROBE_OBJECTS := $(call objects,$(sort $(wildcard lib/patch/*.[cS])))
PROBE_LIBS := -lZydis
