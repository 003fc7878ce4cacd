# SPDX-License-Identifier: MIT
# The demo's program. It links to GMP alone.

$(BUILD)/examples/powm: $(call objects,examples/gmp/powm.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $^ -lgmp -o $@

SELFTESTS += $(BUILD)/examples/powm
