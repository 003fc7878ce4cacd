# SPDX-License-Identifier: MIT
# libfixedtime-preload, the LD_PRELOAD helper.

PRELOAD := $(BUILD)/lib/libfixedtime-preload.so
PRELOAD_OBJECTS := $(PROBE_OBJECTS) $(call objects,$(sort $(wildcard lib/preload/*.[cS])))

$(PRELOAD_OBJECTS): FT_CFLAGS += -fvisibility=hidden

$(PRELOAD): $(PRELOAD_OBJECTS) $(CORE)
	$(CC) -shared $(FT_LDFLAGS) -Wl,-z,defs,-z,initfirst,-z,nodelete,-rpath,'$$ORIGIN' -o $@ \
		$(PRELOAD_OBJECTS) -L$(BUILD)/lib -lfixedtime

PRODUCT += $(PRELOAD)
INSTALL += install-preload

.PHONY: install-preload
install-preload: $(PRELOAD)
	install -D -m 644 $< $(DESTDIR)$(LIBDIR)/$(<F)
