# SPDX-License-Identifier: MIT
# The library's unit tests. Some link its inner parts, which it does not export.

$(BUILD)/selftests/unit-deadline: $(call objects,lib/core/pad/deadline.c)
$(BUILD)/selftests/unit-rise: $(call objects,lib/core/pad/rise.c)
$(BUILD)/selftests/unit-link: $(call objects,lib/core/kernel/link.c lib/core/base/os.c lib/core/base/error.c)
$(BUILD)/selftests/unit-leap: $(call objects,$(CORE_SOURCES))
$(BUILD)/selftests/unit-transaction: $(call objects,$(filter-out lib/core/modes/rtm.c,$(CORE_SOURCES)))

$(BUILD)/selftests/unit-%: $(BUILD)/obj/selftests/unit/%.c.o $(CORE)
	@mkdir -p $(@D)
	$(CC) -flto=auto $(FT_LDFLAGS) $(filter %.o,$^) -Wl,--as-needed $(LINK_CORE) -o $@

# A test links this one anew, so make must not delete it as an intermediate file.
SELFTESTS += $(call objects,selftests/unit/caller.c)
SELFTESTS += $(patsubst selftests/unit/%.c,$(BUILD)/selftests/unit-%,$(wildcard selftests/unit/*.c))
