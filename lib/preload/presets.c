// SPDX-License-Identifier: MIT
/* The shipped sets of hooks. docs/hooks.md says what each covers and what it does not. */
#include "target.h"

#define KEY(type, argument) (&(const struct ft_key_holder){ type, argument })

/* With a NULL output buffer, which is their second argument, these only report its size. */
#define EVP(name, type) \
	.text = "libcrypto.so.3:" #name, .key_holder = KEY(type, 1), .unless_null_arg = 2

/* A build of OpenSSL may leave the deprecated calls out. */
#define DEPRECATED(name, type, argument) \
	.text = "libcrypto.so.3:" #name, .key_holder = KEY(type, argument), .is_optional = true

static const struct ft_target openssl_sign[] = {
	{ EVP(EVP_DigestSign, FT_IN_DIGEST), .is_public = ft_openssl_digest_is_mac },
	{ EVP(EVP_DigestSignFinal, FT_IN_DIGEST), .is_public = ft_openssl_digest_is_mac },
	{ EVP(EVP_PKEY_sign, FT_IN_CONTEXT) },
	{ EVP(EVP_PKEY_sign_message_final, FT_IN_CONTEXT), .is_optional = true }, /* since 3.4 */
	{ DEPRECATED(RSA_private_encrypt, FT_IN_RSA, 4) },
	{ DEPRECATED(RSA_sign, FT_IN_RSA, 6) },
	{ DEPRECATED(ECDSA_sign, FT_IN_EC, 6), .unless_null_arg = 4 },
	{ DEPRECATED(ECDSA_sign_ex, FT_IN_EC, 8), .unless_null_arg = 4 },
	{ DEPRECATED(ECDSA_sign_setup, FT_IN_EC, 1) },
	{ DEPRECATED(ECDSA_do_sign, FT_IN_EC, 3) },
	{ DEPRECATED(ECDSA_do_sign_ex, FT_IN_EC, 5) },
	{ DEPRECATED(DSA_sign, FT_IN_DSA, 6), .unless_null_arg = 4 },
	{ DEPRECATED(DSA_do_sign, FT_IN_DSA, 3) },
	{ 0 },
};

static const struct ft_target openssl_decrypt[] = {
	{ EVP(EVP_PKEY_decrypt, FT_IN_CONTEXT) },
	{ EVP(EVP_PKEY_decapsulate, FT_IN_CONTEXT) },
	{ DEPRECATED(RSA_private_decrypt, FT_IN_RSA, 4) },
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
