# SPDX-License-Identifier: MIT
# The TLS server whose whole state machine is protected.

$(BUILD)/examples/tls-server: $(call objects,examples/tls/server.c) $(CORE)
	@mkdir -p $(@D)
	$(CC) $(FT_LDFLAGS) $< $(LINK_CORE) -lssl -lcrypto -o $@

SELFTESTS += $(BUILD)/examples/tls-server
