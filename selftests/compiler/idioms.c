// SPDX-License-Identifier: MIT
/* Converts common idioms, and checks them against unconverted code. */
#include <assert.h>
#include <stdbool.h>
#include <string.h>

#include "padded.h"

#define CONVERTED FIXED_TIME_CONSTANT_TRACE
#define SECRET FIXED_TIME_SECRET

struct point {
	uint64_t x, y, z;
};

static const struct point points[5] = { { 1, 2, 3 }, { 4, 5, 6 }, [4] = { 7, 8, 9 } };

CONVERTED static int compare(SECRET const uint8_t *a, const uint8_t *b, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (a[i] != b[i])
			return a[i] - b[i];
	return 0;
}

/* The bound follows from the type. */
CONVERTED static int bit_length(SECRET uint32_t x)
{
	int length = 0;

	for (; x; x >>= 1)
		length++;
	return length;
}

static uint64_t plain_quotients(uint64_t x)
{
	return x / 7 + x % 1000000007 + (int64_t)x / 10 + (int64_t)x % 8 + x / INT64_MAX;
}

CONVERTED static uint64_t quotients(SECRET uint64_t x)
{
	return plain_quotients(x);
}

CONVERTED static int guarded_division(SECRET bool wanted, int a, int b)
{
	return wanted ? a / b : -1;
}

CONVERTED static void pick_point(SECRET unsigned int index, struct point *out)
{
	*out = points[index];
}

CONVERTED static uint8_t translate(SECRET uint8_t index, const uint8_t (*table)[256])
{
	return (*table)[index];
}

FIXED_TIME CONVERTED static uint64_t both(SECRET unsigned int index)
{
	return index < 5 ? points[index].y : 0;
}

int main(void)
{
	const uint8_t table[256] = { 1, 2, 3, [200] = 4, [255] = 5 }, other[] = { 1, 2, 9, 0 };
	struct point point;

	assert(compare(table, other, 2) == 0 && compare(table, other, 4) == -6);
	assert(bit_length(0) == 0 && bit_length(5) == 3 && bit_length(UINT32_MAX) == 32);
	for (uint64_t i = 0, x = 1; i < 10000; i++, x = x * 6364136223846793005 + 1) {
		const uint64_t edges[] = { x, i, -i, INT64_MAX + i - 5000 };

		for (int j = 0; j < 4; j++)
			assert(quotients(edges[j]) == plain_quotients(edges[j]));
	}
	assert(guarded_division(true, 9, -1) == -9 && guarded_division(false, 9, 0) == -1);
	assert(guarded_division(false, INT32_MIN, -1) == -1);
	for (unsigned int i = 0; i < 5; i++) {
		pick_point(i, &point);
		assert(!memcmp(&point, &points[i], sizeof(point)));
	}
	for (int i = 0; i < 256; i++)
		assert(translate(i, &table) == table[i]);
	assert(both(4) == 8 && both(1000000) == 0);
	return 0;
}
