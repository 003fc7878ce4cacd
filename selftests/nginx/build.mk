# SPDX-License-Identifier: MIT
# The nginx module under the sanitizers, and another module for it to work beside.

NGINX_SANITIZED := $(BUILD)/selftests/ngx_http_fixedtime_module-asan.so
NGINX_SANITIZERS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all

$(NGINX_SANITIZED): $(NGINX_INPUTS) | $(CORE)
	$(call nginx_module,$(NGINX_SANITIZERS) -Wl$(comma)-rpath$(comma)'$$ORIGIN/../lib')

NGINX_EAGER := $(BUILD)/selftests/ngx_http_eager_module.so

$(NGINX_EAGER): selftests/nginx/eager.c $(NGINX_HEADERS)/ngx_auto_config.h $(NGINX_ORIGIN) | $(CORE)
	$(call nginx_module,-Wl$(comma)--as-needed)

SELFTESTS += $(if $(NGINX_HEADERS),$(NGINX_SANITIZED) $(NGINX_EAGER))
