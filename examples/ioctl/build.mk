# SPDX-License-Identifier: MIT
# The raw-ioctl example, built with Debian's Go. It uses the standard library alone.

GO ?= /usr/lib/go/bin/go

$(BUILD)/examples/raw-ioctl: examples/ioctl/main.go
	env -u GOROOT -u GOFLAGS GOCACHE=$(abspath $(BUILD))/obj/go $(GO) build -o $@ $<

SELFTESTS += $(BUILD)/examples/raw-ioctl
