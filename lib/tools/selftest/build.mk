# SPDX-License-Identifier: MIT
# The timed part of "fixedtime selftest".

CHANNELS := $(BUILD)/lib/libfixedtime-selftest.so

$(CHANNELS): $(call objects,$(wildcard lib/tools/selftest/*.[cS])) $(CORE)
	$(CC) -shared $(FT_LDFLAGS) -Wl,-z,defs -o $@ $(filter %.o,$^) -L$(BUILD)/lib -lfixedtime

PRODUCT += $(CHANNELS)
INSTALL += install-selftest

.PHONY: install-selftest
install-selftest: $(CHANNELS)
	install -D -m 644 $< $(DESTDIR)$(LIBDIR)/$(<F)
