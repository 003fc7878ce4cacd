# SPDX-License-Identifier: MIT
# libfixedtime, its headers and its pkg-config file.

CORE := $(BUILD)/lib/libfixedtime.so
CORE_SOURCES := $(sort $(shell find lib/core -name '*.[cS]'))
HEADERS := $(wildcard lib/include/* uapi/*_abi.h)

# $(call pkgconfig,TEMPLATE,PREFIX,LIBDIR) prints a .pc file. Outside /usr the
# loader does not search LIBDIR, so programs get it as their run path.
comma := ,
pkgconfig = sed -e 's|@PREFIX@|$(2)|' -e 's|@LIBDIR@|$(3)|' -e 's|@VERSION@|$(VERSION)|' \
	-e 's|@RPATH@|$(if $(filter /usr,$(2)),,-Wl$(comma)-rpath$(comma)$${libdir} )|' $(1)

# Link-time optimisation inlines the path of a call across files. nodelete keeps
# the code that a thread's exit will run.
$(call objects,$(CORE_SOURCES)): FT_CFLAGS += -flto -fno-plt -fno-semantic-interposition -fexceptions
$(call objects,lib/core/modes/rtm.c): FT_CFLAGS += -fno-lto
$(CORE).1: $(call objects,$(CORE_SOURCES)) lib/core/libfixedtime.map
	@mkdir -p $(@D)
	$(CC) $(FT_CFLAGS) -flto=auto -shared $(FT_LDFLAGS) -Wl,-soname,$(@F),-z,nodelete,-z,defs \
		-Wl,--version-script=lib/core/libfixedtime.map $(filter %.o,$^) -o $@

$(CORE): $(CORE).1
	ln -sf $(<F) $@

$(BUILD)/lib/pkgconfig/fixedtime.pc: lib/core/fixedtime.pc.in $(HEADERS) VERSION
	install -D -m 644 -t $(BUILD)/include $(HEADERS)
	@mkdir -p $(@D)
	$(call pkgconfig,$<,$(abspath $(BUILD)),$(abspath $(BUILD))/lib) >$@

PRODUCT += $(CORE) $(BUILD)/lib/pkgconfig/fixedtime.pc
INSTALL += install-core

.PHONY: install-core
install-core: all
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include $(HEADERS)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(CORE).1
	ln -sf libfixedtime.so.1 $(DESTDIR)$(LIBDIR)/libfixedtime.so
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	$(call pkgconfig,lib/core/fixedtime.pc.in,$(abspath $(PREFIX)),$(abspath $(LIBDIR))) \
		>$(DESTDIR)$(LIBDIR)/pkgconfig/fixedtime.pc
