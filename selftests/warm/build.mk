# SPDX-License-Identifier: MIT
# Warm mode on libtomcrypt's table AES: what it hides, and what it costs.

$(BUILD)/selftests/leakage-warm: $(call objects,selftests/warm/evict.c)
$(BUILD)/selftests/warm-cost: $(call objects,selftests/warm/cost.c)
# The shared libtomcrypt has two copies of the tables; from the archive, only one is linked.
$(BUILD)/selftests/leakage-warm $(BUILD)/selftests/warm-cost: \
		$(call objects,selftests/warm/aes.c) $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $(filter %.o,$^) $(LINK_CORE) -l:libtomcrypt.a -lbearssl -o $@

SELFTESTS += $(BUILD)/selftests/leakage-warm $(BUILD)/selftests/warm-cost
