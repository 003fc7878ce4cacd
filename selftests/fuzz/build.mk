# SPDX-License-Identifier: MIT
# The policy reader's fuzzer.

$(BUILD)/selftests/fuzz-policy: selftests/fuzz/policy.c lib/core/policy_parse.c \
		lib/core/policy_keys.c lib/core/error.c lib/core/policy.h
	@mkdir -p $(@D)
	clang -O1 -g $(FT_CPPFLAGS) -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		$(filter %.c,$^) -linih -o $@

SELFTESTS += $(BUILD)/selftests/fuzz-policy
