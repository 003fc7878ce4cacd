# SPDX-License-Identifier: MIT
# The programs of the bindings' tests.

BINDINGS_CXX = $(CXX) -std=c++17 -Wpedantic $(FT_CPPFLAGS) $(WARNINGS) $(CXXFLAGS) $(FT_LDFLAGS) \
	$(filter %.o %.cpp,$^) $(LINK_CORE) -o $@

$(BUILD)/selftests/leakage-scope: $(call objects,selftests/bindings/scope.c) \
		selftests/bindings/guard.cpp $(HEADERS) $(CORE)
	@mkdir -p $(@D)
	$(BINDINGS_CXX)

$(BUILD)/selftests/bindings-exits: selftests/bindings/exits.cpp $(HEADERS) $(CORE)
	@mkdir -p $(@D)
	$(BINDINGS_CXX)

$(BUILD)/selftests/bindings-embedded: $(call objects,selftests/bindings/embedded.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $^ -o $@

$(BUILD)/selftests/bindings.jar: $(wildcard selftests/bindings/java/*.java) $(JAR)
	$(call jar,$(JAR):/usr/share/java/bcprov.jar)

SELFTESTS += $(addprefix $(BUILD)/selftests/,leakage-scope bindings-exits bindings-embedded \
	bindings.jar)
