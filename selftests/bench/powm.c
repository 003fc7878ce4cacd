// SPDX-License-Identifier: MIT
/* GMP's exponentiation under a 2048-bit modulus. The classes: exponents of 256 or 248 bits. */
#include <gmp.h>
#include <stdlib.h>

#include "subjects.h"

#define MODULUS_BITS 2048
#define EXPONENTS 256

static mpz_t modulus, base, result, exponents[EXPONENTS][2];

static void draw_odd(mpz_t number, gmp_randstate_t random, int bits)
{
	mpz_init(number);
	mpz_urandomb(number, random, bits);
	mpz_setbit(number, bits - 1);
	mpz_setbit(number, 0);
}

static void make_numbers(void)
{
	gmp_randstate_t random;

	gmp_randinit_default(random);
	mpz_init(result);
	draw_odd(modulus, random, MODULUS_BITS);
	draw_odd(base, random, MODULUS_BITS - 1);
	for (int i = 0; i < 2 * EXPONENTS; i++)
		draw_odd(exponents[i / 2][i % 2], random, i % 2 ? 248 : 256);
	gmp_randclear(random);
}

static uintptr_t draw_exponent(int kind)
{
	return 2 * (random() % EXPONENTS) + kind;
}

static void powm(uintptr_t index)
{
	mpz_powm(result, base, exponents[index / 2][index % 2], modulus);
}

static void powm_sec(uintptr_t index)
{
	mpz_powm_sec(result, base, exponents[index / 2][index % 2], modulus);
}

const struct subject powm_subject = { "powm", make_numbers, draw_exponent, powm, powm_sec, false };
