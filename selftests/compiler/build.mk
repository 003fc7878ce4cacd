# SPDX-License-Identifier: MIT
# The programs and libraries of the plugin's tests.

WORKLOAD_SOURCES := $(wildcard examples/constant-trace/*.c)
WORKLOAD_CC = clang-$(LLVM_MAJOR) $(FT_CPPFLAGS) $(WARNINGS)
PLUGIN_FLAGS = $$(PKG_CONFIG_PATH=$(dir $(PLUGIN_PC)) pkg-config --cflags fixedtime-clang)

$(BUILD)/selftests/leakage-attribute: selftests/compiler/sample_attribute.c $(PLUGIN_PC) $(CORE)
	@mkdir -p $(@D)
	$(WORKLOAD_CC) $(PLUGIN_FLAGS) -O3 $< $(LINK_CORE) -o $@

$(BUILD)/selftests/workloads-%.so: $(WORKLOAD_SOURCES) examples/constant-trace/workloads.h \
		$(PLUGIN_PC) $(CORE)
	@mkdir -p $(@D)
	$(WORKLOAD_CC) $(if $(filter converted%,$*),$(PLUGIN_FLAGS)) -O2 -fPIC -shared \
		$(if $(filter %-avx2,$*),-mavx2) $(WORKLOAD_SOURCES) $(LINK_CORE) -o $@

$(BUILD)/selftests/leakage-workload: $(call objects,selftests/compiler/sample_workload.c) $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< $(LINK_CORE) -o $@

$(BUILD)/selftests/workload-cost: $(call objects,selftests/compiler/cost.c lib/core/base/x86.S)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $^ -o $@

$(BUILD)/selftests/memcheck-calls: $(call objects,selftests/compiler/memcheck_calls.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< -o $@

SELFTESTS += $(addprefix $(BUILD)/selftests/,leakage-attribute leakage-workload memcheck-calls \
	workload-cost workloads-plain.so workloads-converted.so workloads-converted-avx2.so)
