# SPDX-License-Identifier: MIT
# The sampling programs of the pad's leakage tests.

$(BUILD)/selftests/leakage-%: $(BUILD)/obj/selftests/leakage/%.c.o $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< $(LINK_CORE) -o $@

.PRECIOUS: $(BUILD)/obj/selftests/leakage/%.c.o
SELFTESTS += $(patsubst selftests/leakage/%.c,$(BUILD)/selftests/leakage-%,$(wildcard selftests/leakage/*.c))
