/* SPDX-License-Identifier: MIT */
/* When a request reached the machine, which may be well before its worker wakes. */
#ifndef FT_ARRIVAL_H
#define FT_ARRIVAL_H

#include <ngx_config.h>
#include <ngx_core.h>

/* In each worker: has the kernel date what clients send. */
ngx_int_t ft_arrivals_open(ngx_cycle_t *cycle);

/* Between a wait that has posted its events, and their handlers. */
void ft_arrivals_note(ngx_cycle_t *cycle);

/* When @c got its last byte, by CLOCK_MONOTONIC, if that wait saw it come; or else UINT64_MAX. */
uint64_t ft_arrival_of(const ngx_connection_t *c);

#endif
