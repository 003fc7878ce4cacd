# SPDX-License-Identifier: MIT
# The programs of the leak matrix, beyond those in selftests/leakage.

$(BUILD)/selftests/leakage-pam: $(call objects,selftests/evidence/pam.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $^ -lpam -o $@

$(BUILD)/selftests/evidence.jar: selftests/evidence/Work.java selftests/bindings/java/Rows.java $(JAR)
	$(call jar,$(JAR))

SELFTESTS += $(BUILD)/selftests/leakage-pam $(BUILD)/selftests/evidence.jar
