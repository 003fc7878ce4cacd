# SPDX-License-Identifier: MIT
# The programs in which the tests watch a budget rise.

$(BUILD)/selftests/rise-ways: $(call objects,selftests/rise/ways.c) $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< $(LINK_CORE) -o $@

$(BUILD)/selftests/rise.jar: selftests/rise/Way.java $(JAR)
	$(call jar,$(JAR))

SELFTESTS += $(BUILD)/selftests/rise-ways $(BUILD)/selftests/rise.jar
