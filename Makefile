# SPDX-License-Identifier: MIT
# Builds and installs the user-space parts. Each part adds itself in its own build.mk.
#
# $(BUILD) is laid out like an installed prefix, so everything runs from it.
#
#   make            the product          make selftests   the test programs too
#   make install    PREFIX=, DESTDIR=    make clean

VERSION := $(shell cat VERSION)
BUILD ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
WERROR ?= -Werror
WARNINGS = -Wall -Wextra $(WERROR)
FT_CPPFLAGS = -D_GNU_SOURCE -Ilib/include -Ilib -Iuapi $(CPPFLAGS)
FT_CFLAGS = -std=gnu11 -fPIC $(WARNINGS) $(CFLAGS)
# glibc gives a process no shadow stack if one library lacks the mark. The linker sets it,
# since Debian 12's start files and static libraries have none to pass on.
SHADOW_STACK = -Wl,-z,shstk
FT_LDFLAGS = -Wl,-z,relro,-z,now,-z,noexecstack $(SHADOW_STACK) $(LDFLAGS)

# Parts append to these: files of the product, test programs, and install targets.
PRODUCT :=
SELFTESTS :=
INSTALL :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all selftests install clean

# $(call objects,SOURCES)
objects = $(patsubst %,$(BUILD)/obj/%.o,$(1))

# Links a program in a folder of $(BUILD) to the library.
LINK_CORE = -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lfixedtime

include lib/core/build.mk lib/patch/build.mk
include $(filter-out lib/core/% lib/patch/%,$(wildcard lib/*/build.mk lib/tools/*/build.mk */build.mk \
	examples/*/build.mk selftests/*/build.mk))

$(BUILD)/obj/%.c.o: %.c
	@mkdir -p $(@D)
	$(CC) $(FT_CPPFLAGS) $(FT_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.S.o: %.S
	@mkdir -p $(@D)
	$(CC) $(FT_CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

all: $(PRODUCT)
selftests: all $(SELFTESTS)
install: $(INSTALL)

# Its probes of the return predictor leave calls without returning.
$(CHANNELS): private SHADOW_STACK =

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
