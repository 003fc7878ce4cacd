# SPDX-License-Identifier: MIT
# libfixedtime-admin, which keeps libnl out of protected processes.

ADMIN := $(BUILD)/lib/libfixedtime-admin.so.0

$(call objects,lib/tools/admin/admin.c): FT_CPPFLAGS += \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags libnl-genl-3.0))
$(ADMIN): $(call objects,lib/tools/admin/admin.c)
	@mkdir -p $(@D)
	$(CC) $(FT_CFLAGS) -shared $(FT_LDFLAGS) -Wl,-soname,$(@F),-z,defs $^ \
		$(shell pkg-config --libs libnl-genl-3.0) -o $@

PRODUCT += $(ADMIN)
INSTALL += install-admin

.PHONY: install-admin
install-admin: all
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(ADMIN)
