# SPDX-License-Identifier: MIT
# The helper's judgement of a program's file, as a library that the command can call.

PROGRAM_READER := $(BUILD)/lib/libfixedtime-program.so

# Compiled again, since the helper's objects hide their functions.
$(PROGRAM_READER): lib/preload/program.c lib/preload/program.h lib/patch/file.c lib/patch/file.h
	@mkdir -p $(@D)
	$(CC) $(FT_CPPFLAGS) $(FT_CFLAGS) -shared $(FT_LDFLAGS) -Wl,-z,defs,-Bsymbolic -o $@ \
		$(filter %.c,$^)

PRODUCT += $(PROGRAM_READER)
INSTALL += install-program-reader

.PHONY: install-program-reader
install-program-reader: $(PROGRAM_READER)
	install -D -m 644 $< $(DESTDIR)$(LIBDIR)/$(<F)
