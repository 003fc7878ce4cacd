// SPDX-License-Identifier: MIT
/* libtomcrypt's table AES. It does not export its tables, so they are found by their contents. */
#include <err.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <tomcrypt.h>

#include "aes.h"
#include "core/base/x86.h"

/* Four for the inner rounds, then four for the last; one of each for each byte of a word. */
#define TABLES 8
#define TABLE_SIZE 1024
#define KNOWN_ENTRIES 4

const void *aes_lines[AES_MAX_LINES];
int aes_line_count;

static const uint32_t *tables[TABLES];
static symmetric_key schedule;

/* Computed, so that the search cannot find its own pattern. */
static uint32_t first_entries(int table, int index)
{
	static const volatile uint8_t sbox[KNOWN_ENTRIES] = { 0x63, 0x7c, 0x77, 0x7b };
	uint32_t once = sbox[index], twice = once << 1; /* none of these needs reducing */
	uint64_t word =
		table < 4 ? twice << 24 | once << 16 | once << 8 | (twice ^ once) : once << 24;

	return (uint32_t)((word << 32 | word) >> 8 * (table % 4));
}

/* The library is linked statically, so only the first object, the program, is searched. */
static int find_tables(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	for (int table = 0; table < TABLES; table++) {
		uint32_t pattern[KNOWN_ENTRIES];

		for (int i = 0; i < KNOWN_ENTRIES; i++)
			pattern[i] = first_entries(table, i);
		for (int i = 0; i < object->dlpi_phnum && !tables[table]; i++) {
			const Elf64_Phdr *segment = &object->dlpi_phdr[i];
			const char *start = (const char *)(object->dlpi_addr + segment->p_vaddr);

			for (size_t at = 0;
			     segment->p_type == PT_LOAD && at + TABLE_SIZE <= segment->p_filesz;
			     at += 4)
				if (!memcmp(start + at, pattern, sizeof(pattern)))
					tables[table] = (const uint32_t *)(start + at);
		}
		if (!tables[table])
			errx(1, "this libtomcrypt lacks AES table %d; use Debian's build", table);
	}
	return 1;
}

static int line_index(uintptr_t address)
{
	int i = 0;

	while (i < aes_line_count &&
	       (uintptr_t)aes_lines[i] / FT_CACHE_LINE != address / FT_CACHE_LINE)
		i++;
	return i;
}

int aes_init(const char *bits, const uint8_t key[AES_MAX_KEY])
{
	int size = (int)strtol(bits, NULL, 10) / 8;

	if (rijndael_setup(key, size, 0, &schedule) != CRYPT_OK)
		errx(2, "the key length is \"%s\"; write 128, 192 or 256", bits);
	dl_iterate_phdr(find_tables, NULL);
	for (int table = 0; table < TABLES; table++)
		ft_for_each_line(at, tables[table], TABLE_SIZE)
			if (line_index(at) == aes_line_count)
				aes_lines[aes_line_count++] = (const void *)at;
	return size;
}

void aes_encrypt(const uint8_t in[AES_BLOCK], uint8_t out[AES_BLOCK])
{
	rijndael_ecb_encrypt(in, out, &schedule);
}

struct fixed_time_interval *aes_interval(const char *name)
{
	struct fixed_time_interval *interval;
	int error = fixed_time_lookup(name, &interval);

	for (int table = 0; table < TABLES && !error; table++)
		error = fixed_time_declare(interval, tables[table], TABLE_SIZE);
	if (error)
		errx(1, "%s", fixed_time_error());
	return interval;
}

/* Follows the cipher through the tables. Its answer proves that they are the right ones. */
int aes_footprint(const uint8_t in[AES_BLOCK])
{
	const ulong32 *round_key = schedule.rijndael.eK;
	int rounds = schedule.rijndael.Nr, count = 0;
	bool used[AES_MAX_LINES] = { false };
	uint8_t state[AES_BLOCK], expected[AES_BLOCK];

	for (int i = 0; i < AES_BLOCK; i++)
		state[i] = in[i] ^ (uint8_t)(round_key[i / 4] >> 8 * (3 - i % 4));
	for (int round = 1; round <= rounds; round++) {
		ulong32 columns[4];

		round_key += 4;
		memcpy(columns, round_key, sizeof(columns));
		for (int i = 0; i < AES_BLOCK; i++) {
			const uint32_t *table = tables[i % 4 + (round == rounds ? 4 : 0)];
			const uint32_t *entry = &table[state[5 * i % AES_BLOCK]]; /* ShiftRows */

			columns[i / 4] ^= *entry;
			used[line_index((uintptr_t)entry)] = true;
		}
		for (int i = 0; i < AES_BLOCK; i++)
			state[i] = (uint8_t)(columns[i / 4] >> 8 * (3 - i % 4));
	}

	aes_encrypt(in, expected);
	if (memcmp(state, expected, AES_BLOCK) != 0)
		errx(1, "the tables that were found do not give libtomcrypt's AES");
	for (int i = 0; i < aes_line_count; i++)
		count += used[i];
	return count;
}
