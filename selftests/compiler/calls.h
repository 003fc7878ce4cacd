/* SPDX-License-Identifier: MIT */
/* Calls any workload, or any of the tests' own functions, on one buffer of secret bytes. */
#ifndef CALLS_H
#define CALLS_H

#include <dlfcn.h>
#include <err.h>
#include <string.h>

#include "../../examples/constant-trace/workloads.h"

union secret {
	uint8_t bytes[256];
	uint64_t words[32];
};

typedef void caller(void *function, const union secret *secret);

static uint64_t output[1024], modulus[RSA_LIMBS];
static struct keymap keymap;

static void call_cbc(void *function, const union secret *secret)
{
	static const uint8_t iv[AES_BLOCK];

	((typeof(aes_cbc_encrypt) *)function)(secret->bytes, secret->bytes + 16, 1, iv,
					      (uint8_t *)output);
}

static void call_xts(void *function, const union secret *secret)
{
	((typeof(aes_xts_encrypt) *)function)(secret->bytes, secret->bytes + 32, 2, 0,
					      (uint8_t *)output);
}

static void call_keymap(void *function, const union secret *secret)
{
	output[0] = ((typeof(keymap_lookup) *)function)(0x100 + (secret->words[0] & 1023), &keymap);
}

static void call_rsa(void *function, const union secret *secret)
{
	((typeof(rsa_power) *)function)(secret->words, secret->words + RSA_LIMBS, modulus, output);
}

static void call_sha512(void *function, const union secret *secret)
{
	((typeof(sha512_short) *)function)(secret->bytes, 1 + (secret->words[16] & 127),
					   (uint8_t *)output);
}

/* The signature of the audit's cases and of the generated functions. */
static void call_case(void *function, const union secret *secret)
{
	uint32_t (*run)(const uint8_t *key, uint32_t secret, uint32_t open, void *out) = function;

	for (uint32_t open = 0; open < 8; open++) {
		memset(output, 0, sizeof(output));
		run(secret->bytes, secret->words[31], open, output);
	}
}

static inline caller *caller_of(const char *name)
{
	static const struct {
		const char *name;
		caller *call;
	} workloads[] = {
		{ "aes_cbc_encrypt", call_cbc },  { "aes_xts_encrypt", call_xts },
		{ "keymap_lookup", call_keymap }, { "rsa_power", call_rsa },
		{ "sha512_short", call_sha512 },
	};

	memset(modulus, 0xff, sizeof(modulus));
	modulus[0] -= 104;
	for (int i = 0; i < KEYMAP_SIZE; i++) {
		keymap.keys[i].symbol = 0x100 + i;
		keymap.keys[i].character = 0x1000 + i;
	}
	for (size_t i = 0; i < sizeof(workloads) / sizeof(workloads[0]); i++)
		if (!strcmp(name, workloads[i].name))
			return workloads[i].call;
	return call_case;
}

static inline void *symbol_of(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW), *symbol = handle ? dlsym(handle, name) : NULL;

	if (!symbol)
		errx(2, "%s", dlerror());
	return symbol;
}

#endif
