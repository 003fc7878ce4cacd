// SPDX-License-Identifier: MIT
/*
 * A program that knows nothing of fixedtime. It times GMP's mpz_powm with
 * exponents of 256 and 248 bits, and prints "class,ns" rows.
 */
#include <gmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MODULUS_BITS 2048
#define MAX_CALLS 10000000
#define WARM_UP 20
#define PAUSE_BITS 17

struct call {
	mpz_t exponent;
	int bits;
	long long ns;
};

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void draw(mpz_t number, gmp_randstate_t random, int bits)
{
	mpz_init2(number, MODULUS_BITS);
	mpz_urandomb(number, random, bits);
	mpz_setbit(number, bits - 1);
	mpz_setbit(number, 0);
}

/*
 * Calls that follow each other at a fixed period just short of a timer tick's fall into
 * step with it, and the tick then lands on the end of every one. Real requests do not.
 */
static void pause_at_random(gmp_randstate_t random)
{
	for (unsigned long turns = gmp_urandomb_ui(random, PAUSE_BITS); turns; turns--)
		__asm__ volatile("");
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 10000;
	int only_bits = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
	int other_bits = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
	mpz_t modulus, base, result, checksum;
	gmp_randstate_t random;
	struct call *calls;

	if (argc > 4 || count < 1 || count > MAX_CALLS || only_bits < 0 ||
	    only_bits > MODULUS_BITS || other_bits < 0 || other_bits > MODULUS_BITS) {
		fprintf(stderr,
			"usage: powm [CALLS [BITS [OTHER]]]\n"
			"BITS gives both classes exponents of that one length, or OTHER to the second.\n");
		return 2;
	}
	calls = calloc(count, sizeof(*calls));
	if (!calls)
		return 1;

	/* The seed is fixed so that two runs can compare their results. */
	gmp_randinit_default(random);
	draw(modulus, random, MODULUS_BITS);
	draw(base, random, MODULUS_BITS - 1);
	mpz_inits(result, checksum, NULL);
	for (long i = 0; i < count; i++) {
		calls[i].bits = gmp_urandomb_ui(random, 1) ? 256 : 248;
		if (other_bits)
			calls[i].bits = calls[i].bits == 256 ? only_bits : other_bits;
		draw(calls[i].exponent, random,
		     only_bits && !other_bits ? only_bits : calls[i].bits);
	}

	for (long i = -WARM_UP; i < count; i++) {
		struct call *call = &calls[i < 0 ? 0 : i];
		long long start;

		pause_at_random(random);
		start = now_ns();
		mpz_powm(result, base, call->exponent, modulus);
		call->ns = now_ns() - start;
		mpz_add(checksum, checksum, result);
	}

	puts("class,ns");
	for (long i = 0; i < count; i++)
		printf("%d-bit,%lld\n", calls[i].bits, calls[i].ns);
	fprintf(stderr, "checksum of the results: %016lx\n", mpz_fdiv_ui(checksum, -59UL));
	free(calls);
	return 0;
}
