# SPDX-License-Identifier: MIT
# The native half of the Python binding. It lies beside libfixedtime, which it finds there.

PYTHON ?= /usr/bin/python3
PYTHON_INCLUDE := $(shell $(PYTHON) -c \
	'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)
PYTHON_NATIVE := $(BUILD)/lib/libfixedtime-python.so
PYTHON_OBJECTS := $(call objects,$(wildcard lib/python/*.c))
PYTHON_TYPES := $(addprefix $(BUILD)/lib/fixedtime/python/fixedtime/,py.typed _native.pyi)

$(PYTHON_OBJECTS): FT_CFLAGS += -fvisibility=hidden -isystem $(PYTHON_INCLUDE)

$(PYTHON_NATIVE): $(PYTHON_OBJECTS) $(CORE)
	$(CC) -shared $(FT_LDFLAGS) -Wl,-rpath,'$$ORIGIN' -o $@ $(PYTHON_OBJECTS) \
		-L$(BUILD)/lib -lfixedtime

$(PYTHON_TYPES): $(BUILD)/lib/fixedtime/python/%: scripts/%
	@install -D -m 644 $< $@

.PHONY: wheel-libraries install-python without-python
install-python: $(PYTHON_NATIVE) $(PYTHON_TYPES)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(PYTHON_NATIVE)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/fixedtime/python/fixedtime $(PYTHON_TYPES)

# For setup.py. PRODUCT is complete only when a recipe runs, hence the second make.
WHEEL_FILES = $(sort $(CORE).1 $(PYTHON_NATIVE) $(filter $(BUILD)/lib/libfixedtime-% %.jar,$(PRODUCT)))
wheel-libraries:
	$(MAKE) $(WHEEL_FILES) $(filter without-%,$(PRODUCT))
	install -D -m 644 -t $(WHEEL_LIB) $(WHEEL_FILES)

without-python:
	@echo "Left out the Python binding and python: hooks; they need python3-dev." >&2

ifneq ($(wildcard $(PYTHON_INCLUDE)/Python.h),)
PRODUCT += $(PYTHON_NATIVE) $(PYTHON_TYPES)
INSTALL += install-python
else
PRODUCT += without-python
endif
