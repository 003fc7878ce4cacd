// SPDX-License-Identifier: MIT
/* A libFuzzer target: whatever the bytes, the relocator refuses them or moves them faithfully. */
#include "relocate_check.h"

#include <stdlib.h>
#include <string.h>

#define ADDRESS 0x7f0000000000

/* An input is this header and then the code. */
struct header {
	int32_t distance;
	uint8_t padding;
} __attribute__((packed));

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ft_function function = { .address = ADDRESS };
	struct ft_relocation moved;
	struct header header;
	uint64_t taken[2];

	if (size < sizeof(header))
		return 0;
	memcpy(&header, data, sizeof(header));
	function.bytes = data + sizeof(header);
	function.room = size - sizeof(header);
	function.size = function.room - header.padding % (function.room + 1);

	ft_addresses_taken(&function, taken, 2);
	if (!ft_relocate(&function, ADDRESS + header.distance, &moved) &&
	    !relocation_is_faithful(&function, &moved, ADDRESS + header.distance))
		abort();
	return 0;
}
