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

# The agent that times Java methods. lib/java/build.mk says if it lacks what both agents need.
TRACE_AGENT := $(BUILD)/share/java/fixedtime-trace.jar

$(TRACE_AGENT): $(wildcard lib/tools/trace/java/*/*/*.java) lib/tools/trace/java/MANIFEST.MF
	$(call jar,$(BYTE_BUDDY),--manifest lib/tools/trace/java/MANIFEST.MF)

.PHONY: install-trace-agent
install-trace-agent: $(TRACE_AGENT)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/java $<

ifneq ($(and $(JDK),$(wildcard $(BYTE_BUDDY))),)
PRODUCT += $(TRACE_AGENT)
INSTALL += install-trace-agent
endif
