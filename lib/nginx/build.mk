# SPDX-License-Identifier: MIT
# The nginx module, for the nginx whose source is $(NGINX_SOURCE), or else for Debian's.

NGINX_SOURCE ?= $(wildcard /usr/share/nginx/src)
NGINX_HEADERS := $(if $(NGINX_SOURCE),$(BUILD)/obj/nginx,$(shell lib/nginx/headers --cached))
NGINX_MODULE := $(BUILD)/lib/fixedtime/ngx_http_fixedtime_module.so
NGINX_INPUTS := $(wildcard lib/nginx/*.[ch]) lib/nginx/module.map lib/core/prefork.h lib/core/private.h \
	lib/include/fixedtime.h $(NGINX_HEADERS)/ngx_auto_config.h

# Another source's files may be older than the module, so its name is a prerequisite too.
NGINX_ORIGIN := $(BUILD)/obj/nginx-origin
NGINX_INPUTS += $(NGINX_ORIGIN)
.PHONY: check-nginx-origin
$(NGINX_ORIGIN): check-nginx-origin
	@mkdir -p $(@D); origin=$$(realpath $(or $(NGINX_SOURCE),$(NGINX_HEADERS)); \
		cat $(if $(NGINX_SOURCE),$(NGINX_SOURCE)/src/core,$(NGINX_HEADERS))/nginx.h | cksum); \
		[ "$$origin" = "$$(cat $@ 2>/dev/null)" ] || echo "$$origin" >$@

$(BUILD)/obj/nginx/ngx_auto_config.h: $(NGINX_SOURCE)/src/core/nginx.h $(NGINX_ORIGIN)
	rm -rf $(@D)
	lib/nginx/headers $(NGINX_SOURCE) $(@D)

# $(call nginx_module,FLAGS). nginx fixes its handlers' parameters, and supplies its own symbols.
nginx_module = mkdir -p $(@D) && $(CC) $(FT_CPPFLAGS) -isystem $(NGINX_HEADERS) $(FT_CFLAGS) $(1) \
	-Wno-unused-parameter -shared $(FT_LDFLAGS) -Wl,--version-script=lib/nginx/module.map \
	$(filter %.c,$^) -L$(BUILD)/lib -lfixedtime -o $@

$(NGINX_MODULE): $(NGINX_INPUTS) | $(CORE)
	$(call nginx_module,-Wl$(comma)-rpath$(comma)'$$ORIGIN/..')

.PHONY: install-nginx without-nginx
install-nginx: $(NGINX_MODULE)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/fixedtime $<

without-nginx:
	@echo "Left out the nginx module; it needs nginx-dev, or scripts/deps." >&2

ifneq ($(NGINX_HEADERS),)
PRODUCT += $(NGINX_MODULE)
INSTALL += install-nginx
else
PRODUCT += without-nginx
endif
