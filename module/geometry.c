// SPDX-License-Identifier: GPL-2.0
/* Reads the caches' shapes from CPUID; the kernel does not export its own copy. */
#include <linux/bitfield.h>
#include <linux/cpumask.h>
#include <linux/sizes.h>
#include <linux/smp.h>
#include <linux/string.h>

#include <asm/cpufeature.h>
#include <asm/processor.h>

#include "compat/compat.h"
#include "geometry.h"

#define FT_LEAF_CACHES 4
#define FT_LEAF_AMD_CACHES 0x8000001d
#define FT_LEAF_AMD_L1 0x80000005
#define FT_LEAF_AMD_L2_L3 0x80000006
#define FT_MAX_SUBLEAVES 16
#define FT_TYPE_INSTRUCTION 2

static void ft_geometry_offer(struct ft_cache *cache, u32 size, u32 ways, u32 line)
{
	if (ways && line && size > cache->size)
		*cache = (struct ft_cache){ size, ways, line };
}

static bool ft_geometry_enumerate(struct ft_cache *caches, u32 leaf)
{
	int i;

	for (i = 0; i < FT_MAX_SUBLEAVES; i++) {
		u32 eax, ebx, ecx, edx, type, level, ways, partitions, line;

		cpuid_count(leaf, i, &eax, &ebx, &ecx, &edx);
		type = FIELD_GET(GENMASK(4, 0), eax);
		level = FIELD_GET(GENMASK(7, 5), eax);
		ways = FIELD_GET(GENMASK(31, 22), ebx) + 1;
		partitions = FIELD_GET(GENMASK(21, 12), ebx) + 1;
		line = FIELD_GET(GENMASK(11, 0), ebx) + 1;
		if (!type)
			break;
		if (level == 1)
			level = type == FT_TYPE_INSTRUCTION ? FT_L1I : FT_L1D;
		else if (level == 2 || level == 3)
			level = level == 2 ? FT_L2 : FT_L3;
		else
			continue;
		ft_geometry_offer(&caches[level], ways * partitions * line * (ecx + 1), ways, line);
		caches[level].sharers = FIELD_GET(GENMASK(25, 14), eax) + 1;
	}
	return i > 0;
}

/* Older AMD CPUs, and hypervisors that hide the topology extensions, have only these leaves. */
static void ft_geometry_legacy(struct ft_cache *caches)
{
	static const u8 ways[16] = { 0, 1, 2, 3, 4, 6, 8, 0, 16, 0, 32, 48, 64, 96, 128, 0 };
	u32 eax, ebx, ecx, edx;

	if (boot_cpu_data.extended_cpuid_level < FT_LEAF_AMD_L2_L3)
		return;
	cpuid(FT_LEAF_AMD_L1, &eax, &ebx, &ecx, &edx);
	ft_geometry_offer(&caches[FT_L1D], (ecx >> 24) * SZ_1K, (u8)(ecx >> 16), (u8)ecx);
	ft_geometry_offer(&caches[FT_L1I], (edx >> 24) * SZ_1K, (u8)(edx >> 16), (u8)edx);
	cpuid(FT_LEAF_AMD_L2_L3, &eax, &ebx, &ecx, &edx);
	ft_geometry_offer(&caches[FT_L2], (ecx >> 16) * SZ_1K, ways[(ecx >> 12) & 15], (u8)ecx);
	ft_geometry_offer(&caches[FT_L3], (edx >> 18) * SZ_512K, ways[(edx >> 12) & 15], (u8)edx);
}

static void ft_geometry_read_here(void *caches)
{
	if (boot_cpu_has(X86_FEATURE_TOPOEXT) && ft_geometry_enumerate(caches, FT_LEAF_AMD_CACHES))
		return;
	if (boot_cpu_data.cpuid_level >= FT_LEAF_CACHES &&
	    ft_geometry_enumerate(caches, FT_LEAF_CACHES))
		return;
	ft_geometry_legacy(caches);
}

void ft_geometry_read(struct ft_cache caches[FT_CACHE_COUNT])
{
	int cpu;

	memset(caches, 0, FT_CACHE_COUNT * sizeof(*caches));
	for_each_online_cpu(cpu)
		smp_call_function_single(cpu, ft_geometry_read_here, caches, true);
}

unsigned int ft_geometry_l2_sharers(void)
{
	struct ft_cache caches[FT_CACHE_COUNT] = {};

	ft_geometry_read_here(caches);
	return caches[FT_L2].sharers ?: 1;
}
