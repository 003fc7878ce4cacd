// SPDX-License-Identifier: MIT
/*
 * "native_leaks crypt|aes CALLS" times two classes of a call into Debian's own
 * libraries, in random order. It prints "CLASS NS" rows, then a checksum.
 */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <crypt.h>
#include <link.h>
#include <openssl/aes.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/x86.h"

#define WARM_UP 4
#define TABLE_SIZE 256
#define MAX_TABLES 32
#define SETTLE_NS 2000

struct leak {
	void (*prepare)(int class);
	void (*call)(void);
};

static struct crypt_data crypt_state;
static char setting[32];
static AES_KEY key;
static unsigned char block[AES_BLOCK_SIZE];

/* For each class, what is flushed: libcrypto's S-boxes, or as much other memory. */
static const char *flushed[2][MAX_TABLES];
static size_t tables;

static void choose_hash(int class)
{
	static const char settings[2][sizeof(setting)] = { "$6$saltsaltsaltsalt$",
							   "$y$j9T$saltsaltsaltsalt$" };

	memcpy(setting, settings[class], sizeof(setting));
}

static void hash(void)
{
	if (crypt_r("a wrong password", setting, &crypt_state)[0] != '$')
		abort();
}

static int find_tables(struct dl_phdr_info *info, size_t size, void *unused)
{
	static const char sbox[] = "\x63\x7c\x77\x7b\xf2\x6b\x6f\xc5";
	/* Initialised, so that it is not the shared zero page. */
	static _Alignas(FT_CACHE_LINE) char other[MAX_TABLES][TABLE_SIZE] = { { 1 } };

	(void)size;
	(void)unused;
	for (int i = 0; i < info->dlpi_phnum && strstr(info->dlpi_name, "libcrypto"); i++) {
		const char *at = (const char *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
		const char *end = at + info->dlpi_phdr[i].p_filesz;

		while (info->dlpi_phdr[i].p_type == PT_LOAD && tables < MAX_TABLES &&
		       (at = memmem(at, end - at, sbox, sizeof(sbox) - 1))) {
			flushed[0][tables] = at++;
			flushed[1][tables] = other[tables];
			tables++;
		}
	}
	return 0;
}

/*
 * Flushing a cached line and flushing an absent one leave the next call
 * with different times, whatever its work. So both classes flush cached lines,
 * and wait.
 */
static void flush_tables(int class)
{
	for (int each = 0; each < 2; each++)
		for (size_t i = 0; i < tables; i++)
			ft_x86_load(flushed[each][i], TABLE_SIZE);
	ft_x86_drain();
	for (size_t i = 0; i < tables; i++)
		ft_x86_evict(flushed[class][i], TABLE_SIZE);
	ft_x86_drain();
	for (uint64_t until = ft_clock_monotonic() + SETTLE_NS; ft_clock_monotonic() < until;)
		;
}

/* AES_encrypt is reached from inside libcrypto, where no symbol is looked up. */
static void encrypt_block(void)
{
	AES_ecb_encrypt(block, block, &key, AES_ENCRYPT);
}

int main(int argc, char **argv)
{
	long calls = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	struct leak leak = { choose_hash, hash };
	struct {
		int class;
		long long ns;
	} *samples = calls > 0 ? calloc(WARM_UP + calls, sizeof(*samples)) : NULL;

	if (!samples) {
		fputs("usage: native_leaks crypt|aes CALLS\n", stderr);
		return 2;
	}
	if (!strcmp(argv[1], "aes")) {
		leak = (struct leak){ flush_tables, encrypt_block };
		AES_set_encrypt_key(block, 128, &key);
		dl_iterate_phdr(find_tables, NULL);
	}
	/* A shuffle, so that even a short run has as many of one class as of the other. */
	for (long i = 0; i < calls; i++) {
		long other = WARM_UP + arc4random_uniform(i + 1);

		samples[WARM_UP + i].class = samples[other].class;
		samples[other].class = (int)(i % 2);
	}
	for (long i = 0; i < WARM_UP + calls; i++) {
		leak.prepare(samples[i].class);

		uint64_t start = ft_clock_monotonic();

		leak.call();
		samples[i].ns = (long long)(ft_clock_monotonic() - start);
	}
	for (long i = WARM_UP; i < WARM_UP + calls; i++)
		printf("%d %lld\n", samples[i].class, samples[i].ns);
	choose_hash(1);
	hash();
	printf("%s/%02x%02x%02x%02x\n", crypt_state.output, block[0], block[1], block[2], block[3]);
	free(samples);
	return 0;
}
