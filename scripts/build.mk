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

PYTHON ?= /usr/bin/python3
LAYOUTS := $(BUILD)/lib/libfixedtime-layouts.py
$(LAYOUTS): scripts/layouts.py $(shell find lib/core lib/include lib/tools uapi -name '*.h')
	@mkdir -p $(@D)
	$(PYTHON) $< >$@

PRODUCT += $(BUILD)/bin/fixedtime $(LAYOUTS) $(addprefix $(BUILD)/,$(COMMAND_FILES))
INSTALL += install-command

.PHONY: install-command
install-command: all
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(LAYOUTS)
	install -D $(BUILD)/bin/fixedtime $(DESTDIR)$(PREFIX)/bin/fixedtime
	@for f in $(COMMAND_FILES); do install -D -m 644 $(BUILD)/$$f $(DESTDIR)$(PREFIX)/$$f || exit; done
