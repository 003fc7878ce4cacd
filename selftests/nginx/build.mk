# SPDX-License-Identifier: MIT
# The nginx module under AddressSanitizer and UndefinedBehaviorSanitizer.

NGINX_SANITIZED := $(BUILD)/selftests/ngx_http_fixedtime_module-asan.so
NGINX_SANITIZERS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all

$(NGINX_SANITIZED): $(NGINX_INPUTS) | $(CORE)
	$(call nginx_module,$(NGINX_SANITIZERS) -Wl$(comma)-rpath$(comma)'$$ORIGIN/../lib')

SELFTESTS += $(if $(NGINX_HEADERS),$(NGINX_SANITIZED))
