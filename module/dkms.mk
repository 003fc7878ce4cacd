# SPDX-License-Identifier: GPL-2.0
# What DKMS runs. A failed build would fail the kernel's own upgrade. So where a kernel has changed
# too much, the module goes without colouring, and failing that is a stub that logs why it cannot load.
#
# DKMS appends the kernel's toolchain, such as LLVM=1, to its one command. Make hands it to each try.

kbuild = $(MAKE) -C $(FT_KERNEL) M=$(CURDIR)/module modules

.PHONY: first-that-builds
first-that-builds:
	+$(kbuild) || $(kbuild) FT_BUILD=core || $(kbuild) FT_BUILD=stub
