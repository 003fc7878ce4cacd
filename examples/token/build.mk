# SPDX-License-Identifier: MIT
# One small program in each compiled language.

$(BUILD)/examples/token-c: $(call objects,examples/token/scope.c) $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< $(LINK_CORE) -o $@

$(BUILD)/examples/token-cpp: examples/token/guard.cpp $(HEADERS) $(CORE)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(FT_CPPFLAGS) $(WARNINGS) $(CXXFLAGS) $(FT_LDFLAGS) $< $(LINK_CORE) -o $@

$(BUILD)/examples/token.jar: examples/token/Token.java $(JAR)
	$(call jar,$(JAR))

SELFTESTS += $(addprefix $(BUILD)/examples/,token-c token-cpp token.jar)
