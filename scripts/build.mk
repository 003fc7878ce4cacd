# SPDX-License-Identifier: MIT
# The fixedtime command: a launcher, and the Python package beside the libraries.

PYTHON_DIR := lib/fixedtime/python
COMMAND_FILES := $(patsubst scripts/%,$(PYTHON_DIR)/%,$(shell find scripts/fixedtime -name '*.py' -o -name VERSION))

$(BUILD)/$(PYTHON_DIR)/%.py: scripts/%.py
	@install -D -m 644 $< $@

$(BUILD)/$(PYTHON_DIR)/fixedtime/VERSION: VERSION
	@install -D -m 644 $< $@

$(BUILD)/bin/fixedtime: scripts/launcher.py
	install -D $< $@

PRODUCT += $(BUILD)/bin/fixedtime $(addprefix $(BUILD)/,$(COMMAND_FILES))
INSTALL += install-command

.PHONY: install-command
install-command: all
	install -D $(BUILD)/bin/fixedtime $(DESTDIR)$(PREFIX)/bin/fixedtime
	@for f in $(COMMAND_FILES); do install -D -m 644 $(BUILD)/$$f $(DESTDIR)$(PREFIX)/$$f || exit; done
