# SPDX-License-Identifier: MIT
# The module's kselftests, on the harness from Debian's kernel source.

KSELFTESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard selftests/kernel/*_test.c))
KSELFTEST_OBJECTS := $(call objects,$(wildcard selftests/kernel/*.c))
KSELFTEST_HARNESS := $(BUILD)/kselftest/kselftest_harness.h

$(KSELFTEST_HARNESS):
	selftests/kernel/prepare harness $(@D)

# The harness's macros compare across signedness, and leave parameters unused.
$(KSELFTEST_OBJECTS): FT_CFLAGS += -isystem $(BUILD)/kselftest -Wno-sign-compare -Wno-unused-parameter
$(KSELFTEST_OBJECTS): | $(KSELFTEST_HARNESS)

$(KSELFTESTS): $(BUILD)/%: $(BUILD)/obj/%.c.o $(call objects,selftests/kernel/support.c \
		selftests/colour/pages.c) $(CORE) $(ADMIN)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $(filter %.o,$^) $(ADMIN) $(LINK_CORE) -Wl,-rpath,'$$ORIGIN/../../lib' -o $@

SELFTESTS += $(KSELFTESTS)

.PHONY: kselftests
kselftests: $(KSELFTESTS) $(BUILD)/examples/powm

# scripts/vm builds and runs this.
$(BUILD)/guest/tsc_khz: $(call objects,scripts/guest/tsc_khz.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $^ -o $@
