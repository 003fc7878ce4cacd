// SPDX-License-Identifier: MIT
/* The shipped sets of hooks. docs/hooks.md says what each covers and what it does not. */
#include "target.h"

#include <stdio.h>
#include <string.h>

/* With a NULL output buffer these calls only report its size. */
static const struct ft_target openssl_sign[] = {
	{ .text = "libcrypto.so.3:EVP_DigestSign", .unless_null_arg = 2 },
	{ .text = "libcrypto.so.3:EVP_DigestSignFinal", .unless_null_arg = 2 },
	{ .text = "libcrypto.so.3:EVP_PKEY_sign", .unless_null_arg = 2 },
	{ 0 },
};

static const struct ft_target openssl_decrypt[] = {
	{ .text = "libcrypto.so.3:EVP_PKEY_decrypt", .unless_null_arg = 2 },
	{ .text = "libcrypto.so.3:RSA_private_decrypt" },
	{ 0 },
};

static const struct ft_target gmp_powm[] = {
	{ .text = "libgmp.so.10:__gmpz_powm" },
	{ .text = "libgmp.so.10:__gmpz_powm_sec" },
	{ .text = "libgmp.so.10:__gmpz_powm_ui" },
	{ 0 },
};

static const struct ft_target password_hashes[] = {
	{ .text = "libcrypt.so.1:crypt" },
	{ .text = "libcrypt.so.1:crypt_r" },
	{ .text = "libcrypt.so.1:crypt_ra" },
	{ .text = "libcrypt.so.1:crypt_rn" },
	{ 0 },
};

static const struct ft_target nginx_auth_basic[] = {
	{ .text = "nginx:ngx_http_auth_basic_module",
	  .locate = ft_nginx_locate_handler,
	  .is_public = ft_nginx_has_no_realm },
	{ 0 },
};

static const struct preset {
	const char *name;
	const struct ft_target *targets;
} presets[] = {
	{ "crypt", password_hashes },
	{ "gmp-powm", gmp_powm },
	{ "nginx-auth-basic", nginx_auth_basic },
	{ "openssl-decrypt", openssl_decrypt },
	{ "openssl-sign", openssl_sign },
};

const struct ft_target *ft_preset_find(const struct ft_target *line)
{
	char names[256];
	size_t used = 0;

	for (size_t i = 0; i < sizeof(presets) / sizeof(*presets); i++) {
		if (!strcmp(presets[i].name, line->text))
			return presets[i].targets;
		used += snprintf(names + used, sizeof(names) - used, " %s", presets[i].name);
	}
	ft_target_refuse(line, "there is no such preset; choose from:%s", names);
}
