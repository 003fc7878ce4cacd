// SPDX-License-Identifier: MIT
/*
 * OpenSSL signs under SHA-256. The classes have a key each. OpenSSL is written to take
 * constant time, so the second class also has a longer message, which a test must detect.
 */
#define OPENSSL_SUPPRESS_DEPRECATED /* blinding has no newer switch */

#include <err.h>
#include <limits.h>
#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <stdlib.h>

#include "subjects.h"

#define RSA_BITS 2048
#define MESSAGE_SIZE 100
/* Either is a few hundredths of the work, or less. */
#define RSA_LONGER 65536
#define ECDSA_LONGER 1024
#define RENEWS_EVERY 32

static EVP_MD_CTX *signers[2];
static size_t sizes[2] = { MESSAGE_SIZE, MESSAGE_SIZE };
static unsigned long uses[2];
static bool renews;

/* The processes of a row share their keys through the folder that BENCH_KEYS names. */
static EVP_PKEY *load_key(bool is_rsa, int index)
{
	char path[PATH_MAX];
	EVP_PKEY *key;
	FILE *file;

	if (!getenv("BENCH_KEYS"))
		errx(2, "set BENCH_KEYS to a folder for the keys");
	snprintf(path, sizeof(path), "%s/%s-%d.pem", getenv("BENCH_KEYS"), is_rsa ? "rsa" : "ec",
		 index);
	file = fopen(path, "a+e");
	if (!file)
		err(1, "%s", path);
	key = PEM_read_PrivateKey(file, NULL, NULL, NULL);
	if (!key) {
		key = is_rsa ? EVP_RSA_gen(RSA_BITS) : EVP_EC_gen("P-256");
		if (!key || !PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL))
			errx(1, "OpenSSL cannot make a key");
	}
	fclose(file);
	return key;
}

/* Contexts are made once, or their set-up would dilute the pad's share of the time. */
static void make_signers(bool is_rsa)
{
	sizes[1] += is_rsa ? RSA_LONGER : ECDSA_LONGER;
	for (int i = 0; i < 2; i++) {
		signers[i] = EVP_MD_CTX_new();
		if (!signers[i] || EVP_DigestSignInit(signers[i], NULL, EVP_sha256(), NULL,
						      load_key(is_rsa, i)) <= 0)
			errx(1, "OpenSSL cannot sign with this key");
	}
}

static void make_rsa_signers(void)
{
	renews = true;
	make_signers(true);
}

static void make_unblinded_signers(void)
{
	RSA_METHOD *method = RSA_meth_dup(RSA_get_default_method());

	if (!method ||
	    !RSA_meth_set_flags(method, RSA_meth_get_flags(method) | RSA_FLAG_NO_BLINDING))
		errx(1, "OpenSSL cannot turn blinding off");
	RSA_set_default_method(method);
	make_signers(true);
}

static void make_ecdsa_signers(void)
{
	make_signers(false);
}

static uintptr_t draw_key(int kind)
{
	return kind;
}

static void sign(uintptr_t key)
{
	static const unsigned char message[MESSAGE_SIZE + RSA_LONGER];
	unsigned char signature[RSA_BITS / 8];
	size_t size = sizeof(signature);

	took_public_step = renews && uses[key]++ % RENEWS_EVERY == 0;
	if (EVP_DigestSign(signers[key], signature, &size, message, sizes[key]) <= 0)
		errx(1, "OpenSSL cannot sign");
}

const struct subject rsa_subject = { "rsa", make_rsa_signers, draw_key, sign, NULL, true };
const struct subject unblinded_subject = { "unblinded", make_unblinded_signers,
					   draw_key,	sign,
					   NULL,	true };
const struct subject ecdsa_subject = { "ecdsa", make_ecdsa_signers, draw_key, sign, NULL, true };
