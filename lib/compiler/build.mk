# SPDX-License-Identifier: MIT
# The Clang plugin, for the LLVM that $(LLVM_CONFIG) names. Left out where that has no headers.

LLVM_CONFIG ?= llvm-config
LLVM_INCLUDE := $(shell $(LLVM_CONFIG) --includedir 2>/dev/null)
LLVM_MAJOR := $(firstword $(subst ., ,$(shell $(LLVM_CONFIG) --version 2>/dev/null)))

PLUGIN := $(BUILD)/lib/fixedtime/clang-plugin.so
PLUGIN_PC := $(BUILD)/lib/pkgconfig/fixedtime-clang.pc
PLUGIN_SOURCES := $(wildcard lib/compiler/*.cpp)

plugin_pkgconfig = $(call pkgconfig,lib/compiler/fixedtime-clang.pc.in,$(1),$(2)) | \
	sed 's|@LLVM@|$(LLVM_MAJOR)|'

# One translation unit, since LLVM's headers take far longer to compile than these
# files. LLVM's symbols come from the compiler that loads the plugin.
$(PLUGIN): $(PLUGIN_SOURCES) $(wildcard lib/compiler/*.hpp)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(CPPFLAGS) -DNDEBUG -isystem $(LLVM_INCLUDE) $(WARNINGS) $(CXXFLAGS) -O1 -g1 \
		-fno-exceptions -fno-rtti -fPIC -shared $(FT_LDFLAGS) \
		$(addprefix -include ,$(filter-out %/plugin.cpp,$(PLUGIN_SOURCES))) \
		lib/compiler/plugin.cpp -o $@

$(PLUGIN_PC): lib/compiler/fixedtime-clang.pc.in $(PLUGIN) $(BUILD)/lib/pkgconfig/fixedtime.pc
	$(call plugin_pkgconfig,$(abspath $(BUILD)),$(abspath $(BUILD))/lib) >$@

.PHONY: install-plugin no-plugin
install-plugin: $(PLUGIN)
	install -D -m 644 $< $(DESTDIR)$(LIBDIR)/fixedtime/$(<F)
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	$(call plugin_pkgconfig,$(abspath $(PREFIX)),$(abspath $(LIBDIR))) \
		>$(DESTDIR)$(LIBDIR)/pkgconfig/fixedtime-clang.pc

no-plugin:
	@echo "The Clang plugin (FIXED_TIME, constant-trace conversion) is left out:" \
		"LLVM's headers are missing. To add it, install llvm-dev and clang." >&2

ifneq ($(wildcard $(LLVM_INCLUDE)/llvm/Passes/PassPlugin.h),)
PRODUCT += $(PLUGIN_PC)
INSTALL += install-plugin
else
PRODUCT += no-plugin
endif
