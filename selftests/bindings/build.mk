# SPDX-License-Identifier: MIT
# The programs of the bindings' tests.

$(BUILD)/selftests/bindings.jar: $(wildcard selftests/bindings/java/*.java) $(JAR)
	$(call jar,$(JAR):/usr/share/java/bcprov.jar)

SELFTESTS += $(BUILD)/selftests/bindings.jar
