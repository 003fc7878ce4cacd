// SPDX-License-Identifier: MIT
/*
 * The mean time of a call of AES-CTR, done six ways. For each size, prints
 * "BYTES WAY NS" lines, and "BYTES slow-exits SHARE". The policy needs
 * [warm-BYTES] and [padded-BYTES].
 */
#include <bearssl.h>
#include <endian.h>
#include <string.h>

#include "../leakage/rows.h"
#include "aes.h"

#define USAGE "usage: warm-cost BITS MILLISECONDS BYTES..."
#define MAX_BYTES (1 << 16)
#define NONCE_SIZE 12
/* The tables are flushed before each run of calls: the paper saw about one eviction in 256. */
#define RUN 256

enum way { UNPROTECTED, TIMED, WARM, PADDED, AES_NI, CONSTANT_TIME, WAYS };
static const char *const names[WAYS] = { "unprotected", "timed",  "warm",
					 "padded",	"aes-ni", "bearssl-ct64" };

static struct fixed_time_interval *intervals[WAYS];
static br_aes_gen_ctr_keys bearssl[WAYS];
static uint8_t nonce[NONCE_SIZE], data[MAX_BYTES];
static uint32_t counter;
static size_t size;

static void table_ctr(void *unused)
{
	uint8_t block[AES_BLOCK], stream[AES_BLOCK];

	(void)unused;
	memcpy(block, nonce, NONCE_SIZE);
	for (size_t at = 0; at < size; at += AES_BLOCK) {
		uint32_t count = htobe32(counter++);

		memcpy(block + NONCE_SIZE, &count, sizeof(count));
		aes_encrypt(block, stream);
		for (int i = 0; i < AES_BLOCK; i++)
			data[at + i] ^= stream[i];
	}
}

/* The least that any pad must do: learn when the work began, and that it has ended. */
static void table_ctr_timed(void)
{
	ft_x86_tsc();
	table_ctr(NULL);
	ft_x86_drain();
	ft_x86_tsc();
}

static void encrypt(enum way way)
{
	if (way == UNPROTECTED)
		table_ctr(NULL);
	else if (way == TIMED)
		table_ctr_timed();
	else if (bearssl[way].vtable)
		counter =
			bearssl[way].vtable->run(&bearssl[way].vtable, nonce, counter, data, size);
	else if (fixed_time_call(intervals[way], table_ctr, NULL))
		errx(1, "%s", fixed_time_error());
}

static bool available(enum way way)
{
	return way != AES_NI || bearssl[way].vtable;
}

static void check_agreement(void)
{
	static uint8_t expected[MAX_BYTES];

	for (enum way way = 0; way < WAYS; way++) {
		if (!available(way))
			continue;
		counter = 0;
		memset(data, 0, size);
		encrypt(way);
		if (way == UNPROTECTED)
			memcpy(expected, data, size);
		if (memcmp(expected, data, size) != 0)
			errx(1, "%s and %s give different ciphertexts", names[way], names[0]);
	}
}

static uint64_t time_run(enum way way)
{
	uint64_t start;

	for (int i = 0; i < aes_line_count; i++)
		ft_x86_evict(aes_lines[i], 1);
	ft_x86_drain();
	start = ft_clock_monotonic();
	for (int call = 0; call < RUN; call++)
		encrypt(way);
	return ft_clock_monotonic() - start;
}

/* The ways take turns, so that a change in the machine's speed meets them all. */
static void compare(uint64_t duration_ns)
{
	uint64_t ns[WAYS] = { 0 }, calls = 0, start = ft_clock_monotonic();
	struct fixed_time_stats stats = { .size = sizeof(stats) };

	do {
		for (enum way way = 0; way < WAYS; way++)
			ns[way] += available(way) ? time_run(way) : 0;
		calls += RUN;
	} while (ft_clock_monotonic() - start < duration_ns);
	for (enum way way = 0; way < WAYS; way++)
		if (available(way))
			printf("%zu %s %.1f\n", size, names[way], (double)ns[way] / (double)calls);
	if (fixed_time_get_stats(intervals[WARM], &stats))
		errx(1, "%s", fixed_time_error());
	printf("%zu slow-exits %f\n", size, (double)stats.slow_exits / (double)stats.calls);
}

int main(int argc, char **argv)
{
	const br_block_ctr_class *aes_ni = br_aes_x86ni_ctr_get_vtable();
	uint8_t key[AES_MAX_KEY];
	size_t key_size;

	if (argc < 4)
		errx(2, USAGE);
	draw(key, sizeof(key));
	draw(nonce, sizeof(nonce));
	key_size = aes_init(argv[1], key);
	br_aes_ct64_ctr_vtable.init(&bearssl[CONSTANT_TIME].vtable, key, key_size);
	if (aes_ni)
		aes_ni->init(&bearssl[AES_NI].vtable, key, key_size);

	for (int i = 3; i < argc; i++) {
		size = strtoul(argv[i], NULL, 10);
		if (!size || size > MAX_BYTES || size % AES_BLOCK)
			errx(2, "BYTES is \"%s\"; write a multiple of %d, up to %d", argv[i],
			     AES_BLOCK, MAX_BYTES);
		for (enum way way = WARM; way <= PADDED; way++) {
			char name[32];

			snprintf(name, sizeof(name), "%s-%zu", names[way], size);
			intervals[way] = aes_interval(name);
		}
		check_agreement();
		compare(strtoull(argv[2], NULL, 10) * 1000000);
	}
	return 0;
}
