# SPDX-License-Identifier: MIT
# The tracer of "fixedtime find", built on the preload helper's probes.

TRACER := $(BUILD)/lib/libfixedtime-trace.so
TRACER_OBJECTS := $(call objects,$(sort $(wildcard lib/tools/trace/*.c)))

$(TRACER_OBJECTS): FT_CFLAGS += -fvisibility=hidden

$(TRACER): $(TRACER_OBJECTS) $(PROBE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared $(FT_LDFLAGS) -Wl,-z,defs,-z,initfirst,-z,nodelete -o $@ $^ $(PROBE_LIBS)

PRODUCT += $(TRACER)
INSTALL += install-tracer

.PHONY: install-tracer
install-tracer: $(TRACER)
	install -D -m 644 $< $(DESTDIR)$(LIBDIR)/$(<F)
