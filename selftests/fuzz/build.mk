# SPDX-License-Identifier: MIT
# The policy reader's fuzzer.

$(BUILD)/selftests/fuzz-policy: selftests/fuzz/policy.c lib/core/policy/parse.c \
		lib/core/policy/keys.c lib/core/policy/hook.c lib/core/policy/key_budgets.c \
		lib/core/base/error.c lib/core/base/os.c lib/core/policy/policy.h
	@mkdir -p $(@D)
	clang -O1 -g $(FT_CPPFLAGS) -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		$(filter %.c,$^) -o $@

SELFTESTS += $(BUILD)/selftests/fuzz-policy
