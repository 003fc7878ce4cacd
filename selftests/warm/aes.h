/* SPDX-License-Identifier: MIT */
/* libtomcrypt's table AES, and its tables. */
#ifndef AES_H
#define AES_H

#include <fixedtime.h>
#include <stdint.h>

#define AES_BLOCK 16
#define AES_MAX_KEY 32
/* Eight tables of 1 KiB, each of which may begin in the middle of a cache line. */
#define AES_MAX_LINES (8 * 17)

/* The cache lines of the tables; filled by aes_init(). */
extern const void *aes_lines[AES_MAX_LINES];
extern int aes_line_count;

/* @bits is the text of a key length. Returns the key's size in bytes, or exits. */
int aes_init(const char *bits, const uint8_t key[AES_MAX_KEY]);
void aes_encrypt(const uint8_t in[AES_BLOCK], uint8_t out[AES_BLOCK]);

/* Looks the interval up and declares the tables in it, or exits. */
struct fixed_time_interval *aes_interval(const char *name);

/* How many lines of the tables the encryption of @in reads. */
int aes_footprint(const uint8_t in[AES_BLOCK]);

#endif
