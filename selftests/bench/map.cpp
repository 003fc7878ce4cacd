// SPDX-License-Identifier: MIT
/* A lookup among a million keys. The classes: first in its bucket, or further down. */
#include <cstdlib>
#include <random>
#include <unordered_map>
#include <vector>

#include "subjects.h"

namespace
{
constexpr size_t KEYS = 1000000;

std::unordered_map<uint64_t, uint64_t> map;
std::vector<uint64_t> keys[2];
std::mt19937_64 generator{ std::random_device{}() };
volatile uint64_t found;

void fill()
{
	while (map.size() < KEYS)
		map.emplace(generator(), map.size());
	for (const auto &entry : map)
		keys[map.begin(map.bucket(entry.first))->first != entry.first].push_back(
			entry.first);
}

uintptr_t draw_key(int kind)
{
	return keys[kind][generator() % keys[kind].size()];
}

void look_up(uintptr_t key)
{
	found = map.at(key);
}
} // namespace

const struct subject map_subject = { "map", fill, draw_key, look_up, nullptr, false };
