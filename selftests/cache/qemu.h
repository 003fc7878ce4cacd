/* SPDX-License-Identifier: MIT */
/*
 * The calls of QEMU's plugin interface that the model needs; Debian 12 ships no
 * header for it. Each has the same signature from QEMU 7.2 to 10.0.
 */
#ifndef QEMU_H
#define QEMU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_plugin_hwaddr;

#define QEMU_NO_REGISTERS 0
#define QEMU_LOADS_AND_STORES 3

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);
void qemu_plugin_reset(uint64_t id, void (*then)(uint64_t id));

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*call)(uint64_t id, struct qemu_plugin_tb *block));
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *insn,
					    void (*call)(unsigned int core, void *data), int flags,
					    void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *insn,
				      void (*call)(unsigned int core, uint32_t access,
						   uint64_t address, void *data),
				      int flags, int directions, void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *block, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);
void *qemu_plugin_insn_haddr(const struct qemu_plugin_insn *insn);

struct qemu_plugin_hwaddr *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct qemu_plugin_hwaddr *place);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct qemu_plugin_hwaddr *place);

/* Only a sign of the interface's version 2, which came with QEMU 9.0. */
int qemu_plugin_num_vcpus(void) __attribute__((weak));

#endif
