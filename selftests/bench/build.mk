# SPDX-License-Identifier: MIT
# The programs of scripts/bench. The libraries with fewer stages are built on demand.

BENCH := $(BUILD)/selftests/bench
bench_objects = $(call objects,$(addprefix selftests/bench/,$(1)))

$(BUILD)/obj/selftests/bench/map.cpp.o: selftests/bench/map.cpp
	@mkdir -p $(@D)
	$(CXX) -fPIC $(WARNINGS) $(CXXFLAGS) -MMD -MP -c $< -o $@

$(BENCH)-calls: $(call bench_objects,calls.c interleave.c methods.c map.cpp powm.c sign.c)
$(BENCH)-calls: BENCH_LIBS := -lstdc++ -lgmp -lcrypto
$(BENCH)-handshakes: $(call bench_objects,handshakes.c interleave.c)
$(BENCH)-handshakes: BENCH_LIBS := -lssl -lcrypto
$(BENCH)-usage: $(call bench_objects,usage.c interleave.c methods.c)
$(BENCH)-switches: $(call bench_objects,switches.c)

BENCH_PROGRAMS := $(addprefix $(BENCH)-,calls handshakes usage switches)
$(BENCH_PROGRAMS): $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $(filter %.o,$^) $(LINK_CORE) $(BENCH_LIBS) -o $@

$(BENCH).jar: selftests/bench/Signing.java $(JAR)
	$(call jar,$(JAR):/usr/share/java/bcprov.jar)

$(BENCH)-stages/%/lib/libfixedtime.so.1: $(CORE).1
	$(MAKE) BUILD=$(BENCH)-stages/$* CPPFLAGS='$(CPPFLAGS) -DFT_STAGES=$*' $@
	@touch $@

SELFTESTS += $(BENCH_PROGRAMS) $(BENCH).jar
