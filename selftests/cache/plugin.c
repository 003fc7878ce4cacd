// SPDX-License-Identifier: MIT
/*
 * A QEMU TCG plugin that feeds the guest's accesses to the cache model. Its
 * argument is out=FILE. FILE gets the geometry as a line of JSON, and then a
 * line for each time that the guest took with the clock markers.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "geometry.h"
#include "marker.h"
#include "model.h"
#include "qemu.h"

int qemu_plugin_version;

static uint64_t plugin_id;
static FILE *out;
static _Atomic bool instrumenting, modelling;

/* Each core is a thread of QEMU's. It alone uses its clock. */
static pthread_mutex_t model_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long clock_ns[MODEL_CORES];

/* QEMU 7.2 refuses any version above 1, and 9.0 any below 2. */
static void __attribute__((constructor)) choose_version(void)
{
	qemu_plugin_version = qemu_plugin_num_vcpus ? 2 : 1;
}

static void check_core(unsigned int core)
{
	if (core >= MODEL_CORES)
		errx(2, "the cache model has %d cores; lower --cpus", MODEL_CORES);
}

static unsigned int access_locked(unsigned int core, uint64_t address, bool code)
{
	unsigned int ns;

	check_core(core);
	pthread_mutex_lock(&model_lock);
	ns = model_access(core, address, code);
	pthread_mutex_unlock(&model_lock);
	return ns;
}

static void on_data(unsigned int core, uint32_t access, uint64_t address, void *unused)
{
	struct qemu_plugin_hwaddr *place;
	unsigned int ns;

	(void)unused;
	place = modelling ? qemu_plugin_get_hwaddr(access, address) : NULL;
	if (!place || qemu_plugin_hwaddr_is_io(place))
		return;
	ns = access_locked(core, qemu_plugin_hwaddr_phys_addr(place), false);
	/* An interrupt disturbs the caches, but spares the clock: that favours the observer. */
	if ((int64_t)address >= 0)
		clock_ns[core] += ns;
}

/*
 * QEMU tells only where code lies in its own memory. It aligns the guest's RAM
 * to 2 MiB, so that address has the physical one's sets and colour.
 */
static void on_code(unsigned int core, void *host_address)
{
	if (modelling)
		access_locked(core, (uintptr_t)host_address, true);
}

static void watch_translations(uint64_t id);

static void on_marker(unsigned int core, void *code)
{
	enum marker marker = ((const uint32_t *)code)[1] - MARKER_BASE;

	check_core(core);
	switch (marker) {
	case MARKER_CLOCK_START:
		clock_ns[core] = 0;
		break;
	case MARKER_CLOCK_STOP:
		fprintf(out, "%lu\n", clock_ns[core]);
		break;
	default:
		if (fflush(out) || ferror(out))
			errx(2, "the cache model cannot write its results; is the disk full?");
		modelling = marker == MARKER_MODEL_ON;
		/*
		 * Boot runs without callbacks, and a reset discards the code that was
		 * translated so. A second reset would free callbacks that QEMU 7.2
		 * still points to, so from here on they stay, and only return early.
		 */
		if (!atomic_exchange(&instrumenting, true))
			qemu_plugin_reset(plugin_id, watch_translations);
	}
}

static bool is_marker(const struct qemu_plugin_insn *insn, const uint32_t *code)
{
	return qemu_plugin_insn_size(insn) == 8 && (uintptr_t)code % 8 == 0 &&
	       code[0] == MARKER_OPCODE && code[1] - MARKER_BASE < MARKER_COUNT;
}

static void on_translation(uint64_t id, struct qemu_plugin_tb *block)
{
	uintptr_t fetched = 0;

	(void)id;
	for (size_t i = 0, count = qemu_plugin_tb_n_insns(block); i < count; i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(block, i);
		void *code = qemu_plugin_insn_haddr(insn);

		if (!code)
			continue;
		if (is_marker(insn, code))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_marker, QEMU_NO_REGISTERS,
							       code);
		if (!instrumenting)
			continue;
		if ((uintptr_t)code / LINE_SIZE != fetched)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_code, QEMU_NO_REGISTERS,
							       code);
		fetched = (uintptr_t)code / LINE_SIZE;
		qemu_plugin_register_vcpu_mem_cb(insn, on_data, QEMU_NO_REGISTERS,
						 QEMU_LOADS_AND_STORES, NULL);
	}
}

static void watch_translations(uint64_t id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	(void)info;
	if (argc != 1 || strncmp(argv[0], "out=", 4) != 0) {
		warnx("the cache model needs one argument; write cache-model.so,out=FILE");
		return -1;
	}
	out = fopen(argv[0] + 4, "we");
	if (!out) {
		warn("the cache model cannot write %s", argv[0] + 4);
		return -1;
	}
	fprintf(out, "{\"l1\": %d, \"l2\": %d, \"l3\": %d, \"colours\": %d}\n",
		L1_SETS * L1_WAYS * LINE_SIZE, L2_SETS * L2_WAYS * LINE_SIZE,
		L3_SETS * L3_WAYS * LINE_SIZE, L3_COLOURS);
	plugin_id = id;
	watch_translations(id);
	return 0;
}
