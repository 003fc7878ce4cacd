# SPDX-License-Identifier: MIT
# The cache model, its guest program, and the native test of the eager sweep.

$(BUILD)/selftests/cache-model.so: $(call objects,selftests/cache/plugin.c selftests/cache/model.c)
	@mkdir -p $(@D)
	$(CC) -shared $(FT_LDFLAGS) $^ -o $@

$(BUILD)/selftests/cache-pair: $(call objects,selftests/cache/pair.c selftests/cache/observer.c \
	selftests/colour/pages.c)
$(BUILD)/selftests/leakage-sweep: $(call objects,selftests/cache/sweep.c)
$(BUILD)/selftests/leakage-itlb: $(call objects,selftests/cache/itlb.c)
$(addprefix $(BUILD)/selftests/,cache-pair leakage-sweep leakage-itlb): $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $(filter %.o,$^) $(LINK_CORE) -o $@

SELFTESTS += $(addprefix $(BUILD)/selftests/,cache-model.so cache-pair leakage-sweep leakage-itlb)
