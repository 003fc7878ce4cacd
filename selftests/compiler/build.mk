# SPDX-License-Identifier: MIT
# The sampling programs of the plugin's leakage tests.

PLUGIN_CC = clang-$(LLVM_MAJOR) $(FT_CPPFLAGS) $(WARNINGS) \
	$$(PKG_CONFIG_PATH=$(dir $(PLUGIN_PC)) pkg-config --cflags fixedtime-clang)

$(BUILD)/selftests/leakage-attribute: selftests/compiler/sample_attribute.c $(PLUGIN_PC) $(CORE)
	@mkdir -p $(@D)
	$(PLUGIN_CC) -O3 $< $(LINK_CORE) -o $@

SELFTESTS += $(BUILD)/selftests/leakage-attribute
