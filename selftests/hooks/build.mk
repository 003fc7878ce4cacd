# SPDX-License-Identifier: MIT
# The programs that the preload helper's tests hook.

HOOKS := $(BUILD)/selftests/hooks
hooks_objects = $(call objects,$(addprefix selftests/hooks/,$(1)))
LINK_SUBJECT := -L$(HOOKS) -lsubject -Wl,-rpath,'$$ORIGIN'

$(HOOKS)/libsubject.so $(HOOKS)/libplugin.so: $(call hooks_objects,subject.c shapes.S)
	@mkdir -p $(@D)
	$(CC) -shared $(FT_LDFLAGS) -Wl,--build-id,-soname,$(@F) \
		-Wl,--version-script=selftests/hooks/subject.map $^ -o $@

# -fno-plt calls are those that symbol interposition misses. Fortification would rename longjmp.
CALLER_OBJECTS := $(call hooks_objects,caller.c calls.c contexts.c exits.c starts.c registers.c)
$(CALLER_OBJECTS): FT_CFLAGS += -fno-plt -mno-red-zone -U_FORTIFY_SOURCE

$(HOOKS)/exceptions.o: selftests/hooks/exceptions.cpp selftests/hooks/scenario.h
	@mkdir -p $(@D)
	$(CXX) -fPIC $(WARNINGS) $(CXXFLAGS) -c $< -o $@

$(HOOKS)/caller-no-pie: NO_PIE := -no-pie
$(HOOKS)/caller $(HOOKS)/caller-no-pie: $(CALLER_OBJECTS) $(HOOKS)/exceptions.o $(HOOKS)/libsubject.so
	$(CXX) $(NO_PIE) $(FT_LDFLAGS) -Wl,--build-id $(filter %.o,$^) $(LINK_SUBJECT) -o $@

$(HOOKS)/cost: $(call hooks_objects,cost.c) $(HOOKS)/libsubject.so $(CORE)
	$(CC) $(FT_LDFLAGS) $< $(LINK_SUBJECT) -L$(BUILD)/lib -lfixedtime -Wl,-rpath,'$$ORIGIN/../../lib' -o $@

$(HOOKS)/confined: $(call hooks_objects,confined.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< -lseccomp -o $@

# Each hooked function must keep its own body and name.
$(call hooks_objects,replier.c): FT_CFLAGS += -O0 -U_FORTIFY_SOURCE
$(HOOKS)/replier: $(call hooks_objects,replier.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< -o $@

$(HOOKS)/shadow_stack: $(call hooks_objects,shadow_stack.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< -o $@

$(HOOKS)/pam_reply: $(call hooks_objects,pam_reply.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< -lpam -o $@

$(HOOKS)/native_leaks: $(call objects,selftests/apps/native_leaks.c)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< -lcrypt -lcrypto -o $@

$(HOOKS)/relocate_exports: $(call hooks_objects,relocate_exports.c relocate_check.c) \
		$(call objects,$(addprefix lib/patch/,relocate.c object.c symbols.c file.c))
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $^ -lZydis -o $@

$(HOOKS)/relocate_fuzz: selftests/hooks/relocate_fuzz.c selftests/hooks/relocate_check.c \
		lib/patch/relocate.c lib/patch/relocate.h
	@mkdir -p $(@D)
	clang -O1 -g $(FT_CPPFLAGS) -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		$(filter %.c,$^) -lZydis -o $@

SELFTESTS += $(addprefix $(HOOKS)/,libplugin.so caller caller-no-pie cost confined \
	native_leaks pam_reply replier relocate_exports relocate_fuzz shadow_stack)
