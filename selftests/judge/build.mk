# SPDX-License-Identifier: MIT
# The program with planted leaks that the tests of measure and find time.

$(BUILD)/selftests/planted: $(call objects,selftests/judge/planted.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $^ -o $@

SELFTESTS += $(BUILD)/selftests/planted
