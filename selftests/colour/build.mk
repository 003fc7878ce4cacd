# SPDX-License-Identifier: MIT
# Page colouring's test programs.

COLOUR_TESTS := process regions owners system

$(COLOUR_TESTS:%=$(BUILD)/selftests/colour-%): $(BUILD)/selftests/colour-%: \
		$(call objects,selftests/colour/%.c selftests/colour/pages.c) $(CORE) $(ADMIN)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $(filter %.o,$^) $(LINK_CORE) -Wl,--as-needed $(ADMIN) -o $@

SELFTESTS += $(COLOUR_TESTS:%=$(BUILD)/selftests/colour-%)

.PHONY: colour-tests
colour-tests: $(COLOUR_TESTS:%=$(BUILD)/selftests/colour-%) $(BUILD)/examples/powm
