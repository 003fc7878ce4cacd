# SPDX-License-Identifier: MIT
# libfixedtime.

CORE := $(BUILD)/lib/libfixedtime.so
