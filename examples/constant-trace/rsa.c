// SPDX-License-Identifier: MIT
/*
 * RSA-1024's modular power, by square and multiply in Montgomery form. It leaks
 * the exponent's bits, and the operands through the final subtraction.
 */
#include <stdbool.h>

#include "workloads.h"

#define BITS (64 * RSA_LIMBS)

typedef unsigned __int128 wide;

static bool is_below(const uint64_t *a, const uint64_t *b)
{
	for (int i = RSA_LIMBS - 1; i >= 0; i--)
		if (a[i] != b[i])
			return a[i] < b[i];
	return false;
}

/* Brings @x, with @overflow as its top bit, from under twice the modulus to under it. */
static void reduce(uint64_t *x, uint64_t overflow, const uint64_t *modulus)
{
	uint64_t borrow = 0;

	if (!overflow && is_below(x, modulus))
		return;
	for (int i = 0; i < RSA_LIMBS; i++) {
		wide difference = (wide)x[i] - modulus[i] - borrow;

		x[i] = difference;
		borrow = difference >> 127;
	}
}

/* x * 2^BITS */
static void to_montgomery(uint64_t *x, const uint64_t *modulus)
{
	for (int bit = 0; bit < BITS; bit++) {
		uint64_t carry = 0;

		for (int i = 0; i < RSA_LIMBS; i++) {
			uint64_t top = x[i] >> 63;

			x[i] = x[i] << 1 | carry;
			carry = top;
		}
		reduce(x, carry, modulus);
	}
}

/* -1 / @odd modulo 2^64. Each of Newton's steps doubles the correct bits, from three. */
static uint64_t negated_inverse(uint64_t odd)
{
	uint64_t inverse = odd;

	for (int i = 0; i < 5; i++)
		inverse *= 2 - odd * inverse;
	return -inverse;
}

/* x * y / 2^BITS, into @x. */
static void multiply(uint64_t *x, const uint64_t *y, const uint64_t *modulus, uint64_t inverse)
{
	uint64_t sum[RSA_LIMBS] = { 0 }, overflow = 0;

	for (int i = 0; i < RSA_LIMBS; i++) {
		wide product = (wide)x[0] * y[i] + sum[0];
		uint64_t factor = (uint64_t)product * inverse;
		wide reduced = (wide)factor * modulus[0] + (uint64_t)product;

		for (int j = 1; j < RSA_LIMBS; j++) {
			product = (wide)x[j] * y[i] + sum[j] + (product >> 64);
			reduced = (wide)factor * modulus[j] + (uint64_t)product + (reduced >> 64);
			sum[j - 1] = reduced;
		}
		reduced = (product >> 64) + (reduced >> 64) + overflow;
		sum[RSA_LIMBS - 1] = reduced;
		overflow = reduced >> 64;
	}
	reduce(sum, overflow, modulus);
	for (int i = 0; i < RSA_LIMBS; i++)
		x[i] = sum[i];
}

void rsa_power(const uint64_t exponent[RSA_LIMBS], const uint64_t base[RSA_LIMBS],
	       const uint64_t modulus[RSA_LIMBS], uint64_t out[RSA_LIMBS])
{
	static const uint64_t one[RSA_LIMBS] = { 1 };
	uint64_t inverse = negated_inverse(modulus[0]);
	uint64_t power[RSA_LIMBS] = { 1 }, factor[RSA_LIMBS];

	for (int i = 0; i < RSA_LIMBS; i++)
		factor[i] = base[i];
	to_montgomery(factor, modulus);
	to_montgomery(power, modulus);
	for (int bit = BITS - 1; bit >= 0; bit--) {
		multiply(power, power, modulus, inverse);
		if (exponent[bit / 64] >> bit % 64 & 1)
			multiply(power, factor, modulus, inverse);
	}
	multiply(power, one, modulus, inverse);
	for (int i = 0; i < RSA_LIMBS; i++)
		out[i] = power[i];
}
