// SPDX-License-Identifier: MIT
/* The shipped sets of hooks. docs/hooks.md says what each covers and what it does not. */
#include "target.h"

/* With a NULL output buffer these calls only report its size. */
static const struct ft_target openssl_sign[] = {
	{ .text = "libcrypto.so.3:EVP_DigestSign",
	  .key_holder = FT_IN_DIGEST,
	  .unless_null_arg = 2 },
	{ .text = "libcrypto.so.3:EVP_DigestSignFinal",
	  .key_holder = FT_IN_DIGEST,
	  .unless_null_arg = 2 },
	{ .text = "libcrypto.so.3:EVP_PKEY_sign",
	  .key_holder = FT_IN_CONTEXT,
	  .unless_null_arg = 2 },
	{ .text = "libcrypto.so.3:EVP_PKEY_sign_message_final",
	  .key_holder = FT_IN_CONTEXT,
	  .unless_null_arg = 2,
	  .is_optional = true }, /* since OpenSSL 3.4 */
	{ 0 },
};

static const struct ft_target openssl_decrypt[] = {
	{ .text = "libcrypto.so.3:EVP_PKEY_decrypt",
	  .key_holder = FT_IN_CONTEXT,
	  .unless_null_arg = 2 },
	{ .text = "libcrypto.so.3:RSA_private_decrypt", .key_holder = FT_IN_RSA },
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

static const struct ft_target *const presets[FT_PRESET_COUNT] = {
	[FT_PRESET_CRYPT] = password_hashes,
	[FT_PRESET_GMP_POWM] = gmp_powm,
	[FT_PRESET_NGINX_AUTH_BASIC] = nginx_auth_basic,
	[FT_PRESET_OPENSSL_DECRYPT] = openssl_decrypt,
	[FT_PRESET_OPENSSL_SIGN] = openssl_sign,
};

const struct ft_target *ft_preset_find(const struct ft_target *line)
{
	int preset = ft_preset_parse(line->text);

	if (preset < 0)
		ft_refuse("%s:%u: %s", line->policy, line->hook->line, fixed_time_error());
	return presets[preset];
}
