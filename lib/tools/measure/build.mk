# SPDX-License-Identifier: MIT
# The timed part of "fixedtime measure".

SAMPLER := $(BUILD)/lib/libfixedtime-sample.so

$(SAMPLER): $(call objects,lib/tools/measure/sample.c)
	@mkdir -p $(@D)
	$(CC) -shared $(FT_LDFLAGS) -Wl,-z,defs -o $@ $^

PRODUCT += $(SAMPLER)
INSTALL += install-sampler

.PHONY: install-sampler
install-sampler: $(SAMPLER)
	install -D -m 644 $< $(DESTDIR)$(LIBDIR)/$(<F)
