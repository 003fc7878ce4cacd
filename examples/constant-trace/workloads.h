/* SPDX-License-Identifier: MIT */
/*
 * Five functions written with no care for timing. Built with the plugin they
 * have a constant trace; built without it they are the baseline. They show the
 * conversion, and are not a cryptographic library.
 */
#ifndef WORKLOADS_H
#define WORKLOADS_H

#include <fixedtime.h>

/* Only because these are also their own baseline. Real code should fail to build. */
#ifdef FIXEDTIME_PLUGIN
#define CONVERTED FIXED_TIME_CONSTANT_TRACE
#else
#define CONVERTED
#endif
#define SECRET FIXED_TIME_SECRET

#define AES_BLOCK 16
#define KEYMAP_SIZE 784
#define RSA_LIMBS 16
#define SHA512_LONGEST 128

extern const uint8_t aes_sbox[256];

/* AES-128. Hidden: the key and the plaintext. */
CONVERTED void aes_cbc_encrypt(SECRET const uint8_t key[16], SECRET const uint8_t *in,
			       size_t blocks, const uint8_t iv[AES_BLOCK], uint8_t *out);
CONVERTED void aes_xts_encrypt(SECRET const uint8_t keys[32], SECRET const uint8_t *in,
			       size_t blocks, uint64_t sector, uint8_t *out);

struct keymap {
	struct {
		uint16_t symbol, character;
	} keys[KEYMAP_SIZE]; /* sorted by symbol */
};

/* The Unicode character of a key symbol, or 0. Hidden: the symbol. */
CONVERTED uint32_t keymap_lookup(SECRET uint32_t symbol, const struct keymap *map);

/* Lowest limb first; the modulus is odd and above the base. Hidden: the exponent and the base. */
CONVERTED void rsa_power(SECRET const uint64_t exponent[RSA_LIMBS],
			 SECRET const uint64_t base[RSA_LIMBS], const uint64_t modulus[RSA_LIMBS],
			 uint64_t out[RSA_LIMBS]);

/* The whole buffer is read, whatever the length. Hidden: the message and its length. */
CONVERTED void sha512_short(SECRET const uint8_t message[SHA512_LONGEST], SECRET size_t length,
			    uint8_t digest[64]);

#endif
