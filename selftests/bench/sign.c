// SPDX-License-Identifier: MIT
/* OpenSSL signs 100 bytes under SHA-256, with blinding on. The classes: two keys. */
#include <err.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

#include "subjects.h"

#define RSA_BITS 2048
#define MESSAGE_SIZE 100

static EVP_PKEY_CTX *signers[2];
static EVP_MD *sha256;

/* Contexts are made once, or their set-up would dilute the pad's share of the time. */
static void make_signer(int index, EVP_PKEY *key)
{
	if (!sha256)
		sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
	signers[index] = key ? EVP_PKEY_CTX_new(key, NULL) : NULL;
	if (!signers[index] || EVP_PKEY_sign_init(signers[index]) <= 0 ||
	    EVP_PKEY_CTX_set_signature_md(signers[index], sha256) <= 0)
		errx(1, "OpenSSL cannot make a signing key");
}

static void make_rsa_keys(void)
{
	for (int i = 0; i < 2; i++)
		make_signer(i, EVP_RSA_gen(RSA_BITS));
}

static void make_ecdsa_keys(void)
{
	for (int i = 0; i < 2; i++)
		make_signer(i, EVP_EC_gen("P-256"));
}

static uintptr_t draw_key(int kind)
{
	return kind;
}

static void sign(uintptr_t key)
{
	static const unsigned char message[MESSAGE_SIZE];
	unsigned char digest[EVP_MAX_MD_SIZE], signature[RSA_BITS / 8];
	size_t size = sizeof(signature);
	unsigned int digest_size;

	if (!EVP_Digest(message, sizeof(message), digest, &digest_size, sha256, NULL) ||
	    EVP_PKEY_sign(signers[key], signature, &size, digest, digest_size) <= 0)
		errx(1, "OpenSSL cannot sign");
}

const struct subject rsa_subject = { "rsa", make_rsa_keys, draw_key, sign, NULL };
const struct subject ecdsa_subject = { "ecdsa", make_ecdsa_keys, draw_key, sign, NULL };
