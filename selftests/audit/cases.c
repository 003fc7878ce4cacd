// SPDX-License-Identifier: MIT
/* Functions for the audit to judge. A name starts with the verdict: pass, leak or doubt. */
#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define UNUSED __attribute__((unused))
#define APART __attribute__((noinline))
#define AVX2 __attribute__((target("avx2")))
#define CASE(name)                                                                             \
	uint32_t name(UNUSED const uint8_t *key, UNUSED uint32_t secret, UNUSED uint32_t open, \
		      UNUSED uint32_t *out)

/* Keeps a compiler from turning a branch into a conditional move. */
#define EFFECT() __asm__ volatile("nop" ::: "memory")

const uint8_t table[256] = { 9, 8, 7, 6, 5, 4, 3, 2, 1 };
uint32_t variable;
uint32_t *pointer_to_variable = &variable;
uint32_t (*callback)(uint32_t);

int getpid(void);

APART uint32_t scramble(uint32_t x)
{
	return (x << 7 | x >> 25) * 2654435761u;
}

APART static uint32_t look_up(uint32_t index)
{
	return table[index & 255];
}

APART static void copy_words(uint32_t *to, const uint32_t *from, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		to[i] = from[i] + 1;
}

APART uint32_t look_up_last(uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t e, uint32_t f,
			    uint32_t g, uint32_t h)
{
	return a + b + c + d + e + f + g + table[h & 255];
}

CASE(pass_compare)
{
	uint8_t difference = 0;

	for (uint32_t i = 0; i < open; i++)
		difference |= key[i] ^ table[i & 255];
	return difference;
}

/* gcc counts this loop from minus the secret, and adds the secret to the table's address. */
CASE(pass_masked_scan)
{
	uint64_t found = 0, wanted = secret & 15;

	for (uint64_t place = 0; place < 16; place++) {
		uint64_t away = wanted - place, mask = ((away | -away) >> 63) - 1;

		__asm__("" : "+r"(mask));
		found ^= out[place] & mask;
	}
	return found;
}

CASE(pass_public_index_and_branch)
{
	if (open & 1)
		EFFECT();
	return table[open & 255] ^ key[open] ^ secret ^ 1000 / (open | 1);
}

CASE(pass_calls)
{
	return scramble(secret) + look_up(open) + look_up_last(1, 2, 3, 4, 5, 6, secret, open);
}

CASE(pass_output_of_any_length)
{
	for (uint32_t i = 0; i < open; i++)
		out[i] = key[i] + secret;
	return 0;
}

CASE(pass_local_arrays)
{
	uint32_t words[24], indexes[4] = { 1, 2, 3, open }, sum = 0;

	for (int i = 0; i < 24; i++)
		words[i] = key[i] * secret;
	copy_words(out, words, 24);
	for (int i = 0; i < 4; i++)
		sum += words[indexes[i] & 15];
	return sum;
}

CASE(pass_checked_length)
{
	uint8_t buffer[32] = { 0 };

	if (open > sizeof(buffer))
		return 0;
	for (uint32_t i = 0; i < open; i++) {
		buffer[i] = key[i] + 1;
		EFFECT(); /* the audit cannot bound this loop once it is vectorised */
	}
	memcpy(out, buffer, open);
	return table[open];
}

CASE(pass_overwritten_secret)
{
	volatile uint32_t slot = secret;

	slot = open;
	return table[slot & 255];
}

CASE(pass_secret_variable)
{
	variable = secret;
	EFFECT();
	return table[open & 255] + variable;
}

CASE(pass_sse)
{
	__m128i x = _mm_loadu_si128((const __m128i *)key);

	x = _mm_add_epi32(_mm_shuffle_epi32(x, 0x1b), _mm_set1_epi32((int)secret));
	_mm_storeu_si128((__m128i *)out, _mm_cmpeq_epi8(x, _mm_slli_epi64(x, 3)));
	return table[open & 255];
}

AVX2 CASE(pass_avx)
{
	__m256i x = _mm256_loadu_si256((const __m256i *)key);

	for (uint32_t i = 0; i < open; i++)
		x = _mm256_shuffle_epi8(_mm256_mullo_epi32(x, x), x);
	_mm256_storeu_si256((__m256i *)out, x);
	return 0;
}

CASE(leak_early_exit)
{
	for (uint32_t i = 0; i < open; i++)
		if (key[i] != table[i & 255])
			return i;
	return 0;
}

CASE(leak_index)
{
	return table[key[3]];
}

CASE(leak_store_address)
{
	out[secret & 7] = 1;
	return 0;
}

CASE(leak_in_callee)
{
	return look_up(scramble(secret)) + 1;
}

CASE(leak_stack_argument)
{
	return look_up_last(1, 2, 3, 4, 5, 6, open, secret);
}

CASE(leak_through_flags)
{
	return table[(secret > open) << 6];
}

CASE(leak_through_variable)
{
	variable = secret;
	EFFECT();
	return table[variable & 255];
}

CASE(leak_through_output)
{
	out[open & 7] = secret;
	EFFECT();
	return table[out[3] & 255];
}

CASE(leak_through_local_array)
{
	uint32_t words[8] = { 0 }, copy[8];

	words[open & 7] = secret;
	copy_words(copy, words, 8);
	return table[copy[5] & 255];
}

CASE(leak_through_memcpy)
{
	uint8_t buffer[16] = { 0 };

	memcpy(buffer, key, open & 15);
	return table[buffer[2]];
}

CASE(leak_after_many_rounds)
{
	uint32_t a = 0, b = 0, c = 0, sum = 0;

	for (uint32_t i = 0; i < 100000 + open; i++) {
		sum += table[a & 255];
		a = b;
		b = c;
		c = key[i & 15] & -(i / 90000);
	}
	return sum;
}

CASE(leak_through_sse)
{
	__m128i x = _mm_loadu_si128((const __m128i *)key);

	if (_mm_movemask_epi8(_mm_cmpeq_epi8(x, _mm_set1_epi8((char)open))))
		EFFECT();
	return 0;
}

AVX2 CASE(leak_through_avx_upper_half)
{
	__m256i x = _mm256_set_epi32((int)secret, 0, 0, 0, 0, 0, 0, (int)open);

	__asm__("" : "+x"(x));
	return table[_mm256_extract_epi8(x, 28) & 255];
}

CASE(leak_latency_of_division)
{
	return 1000000 / (secret | 1);
}

CASE(leak_latency_of_floating_point)
{
	return (uint32_t)(1.5 / (double)secret);
}

CASE(doubt_unknown_function)
{
	return getpid() + secret;
}

CASE(doubt_indirect_call)
{
	return callback(secret) + 1;
}

CASE(doubt_aliased_variable)
{
	variable = secret;
	EFFECT();
	return table[*pointer_to_variable & 255];
}
