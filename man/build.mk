# SPDX-License-Identifier: MIT
# Manual pages and shell completion. The command's own are made from its argument parser.

MAN := $(BUILD)/share/man
SHTAB := $(wildcard /usr/lib/python3/dist-packages/shtab)
COMPLETION := bash-completion/completions/fixedtime $(if $(SHTAB),zsh/site-functions/_fixedtime)
GENERATE := PYTHONPATH=$(BUILD)/lib/fixedtime/python /usr/bin/python3 -B
COMMAND_SOURCES := $(BUILD)/lib/libfixedtime-layouts.py $(patsubst scripts/%,$(BUILD)/lib/fixedtime/python/%, \
	$(shell find scripts/fixedtime -name '*.py' -o -name VERSION))

$(MAN)/man1/fixedtime.1: man/generate.py $(wildcard man/*.[35] man/*.roff) $(COMMAND_SOURCES) VERSION
	rm -rf $(MAN)
	$(GENERATE) $< $(VERSION) $(MAN)

$(addprefix $(BUILD)/share/,$(COMPLETION)): $(BUILD)/share/%: man/completion.py man/completion.bash \
		$(COMMAND_SOURCES)
	@mkdir -p $(@D)
	$(GENERATE) $< $(if $(filter zsh/%,$*),zsh,bash) >$@

.PHONY: man install-man
man: $(MAN)/man1/fixedtime.1 $(addprefix $(BUILD)/share/,$(COMPLETION))
	$(if $(SHTAB),,@echo "Left out the completion for zsh; it needs python3-shtab." >&2)

install-man: man
	@cd $(BUILD)/share && for f in man/*/* $(COMPLETION); do \
		install -D -m 644 $$f "$(abspath $(DESTDIR)$(PREFIX))/share/$$f" || exit; done

SELFTESTS += man
INSTALL += install-man
