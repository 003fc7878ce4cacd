// SPDX-License-Identifier: MIT
/* Admits a set number of requests at a time, oldest first, across workers and reloads. */
#include "gate.h"

#include <stdbool.h>

/* A worker hears of no place that another frees, so it looks at each multiple of this. */
#define RETRY_NS FT_NS_PER_MS
#define SWEEP_MS 100

/* Room for the table and for the slab allocator's own pages. */
#define ZONE_SIZE (2 * sizeof(struct table))

/* A row for each worker, so that what a dead one held can be told and freed. */
struct table {
	ngx_uint_t row_count;
	struct row {
		ngx_pid_t pid;
		ngx_uint_t admitted, queued;
		uint64_t oldest_ns; /* the arrival of its first waiter */
	} rows[NGX_MAX_PROCESSES];
};

struct census {
	ngx_uint_t admitted, queued;
	ngx_uint_t ahead; /* other workers whose first waiter came before ours */
};

static ngx_int_t init_zone(ngx_shm_zone_t *zone, void *old_table)
{
	zone->data = old_table ? old_table
			       : ngx_slab_calloc((ngx_slab_pool_t *)zone->shm.addr,
						 sizeof(struct table));
	return zone->data ? NGX_OK : NGX_ERROR;
}

/* The master releases this lock if its holder dies. */
static ngx_shmtx_t *lock_of(const struct ft_gate *gate)
{
	return &((ngx_slab_pool_t *)gate->zone->shm.addr)->mutex;
}

static struct row *own_row(const struct ft_gate *gate)
{
	return &((struct table *)gate->zone->data)->rows[ngx_process_slot];
}

static struct ft_entrant *first_waiter(const struct ft_gate *gate)
{
	return ngx_queue_empty(&gate->waiters)
		       ? NULL
		       : ngx_queue_data(ngx_queue_head(&gate->waiters), struct ft_entrant, link);
}

static struct census take_census(struct ft_gate *gate)
{
	struct table *table = gate->zone->data;
	bool sweeps = ngx_current_msec - gate->swept >= SWEEP_MS;
	struct row *own = own_row(gate);
	struct census census = { 0 };

	if (sweeps)
		gate->swept = ngx_current_msec;
	for (struct row *row = table->rows; row < table->rows + table->row_count; row++) {
		if (sweeps && row != own && (row->admitted || row->queued) && kill(row->pid, 0) &&
		    ngx_errno == NGX_ESRCH)
			*row = (struct row){ 0 };
		census.admitted += row->admitted;
		census.queued += row->queued;
		census.ahead += row->queued && row->oldest_ns < own->oldest_ns;
	}
	return census;
}

/* Under the lock. */
static void move(struct ft_entrant *entrant, int state)
{
	struct ft_gate *gate = entrant->gate;
	struct row *row = own_row(gate);

	if (entrant->state == FT_QUEUED) {
		ngx_queue_remove(&entrant->link);
		row->queued--;
	}
	if (state == FT_QUEUED) {
		ngx_queue_insert_tail(&gate->waiters, &entrant->link);
		row->queued++;
	}
	row->admitted += (state == FT_ADMITTED) - (entrant->state == FT_ADMITTED);
	row->oldest_ns = row->queued ? first_waiter(gate)->arrival_ns : 0;
	entrant->state = state;
}

static void retry_later(struct ft_gate *gate)
{
	if (first_waiter(gate) && !gate->retry.node.key)
		ft_alarm_set(&gate->retry, (ft_alarm_now() / RETRY_NS + 1) * RETRY_NS);
}

/* One at a time, so that replies that fall due meanwhile go first. */
static void admit_next(void *data)
{
	struct ft_gate *gate = data;
	struct ft_entrant *entrant = first_waiter(gate);
	struct census census;

	if (!entrant)
		return;
	ngx_shmtx_lock(lock_of(gate));
	census = take_census(gate);
	if (census.admitted + census.ahead < gate->places)
		move(entrant, FT_ADMITTED);
	ngx_shmtx_unlock(lock_of(gate));

	if (entrant->state != FT_ADMITTED) {
		retry_later(gate);
		return;
	}
	if (first_waiter(gate))
		ft_alarm_set(&gate->retry, ft_alarm_now());
	entrant->admit(entrant->data);
}

void ft_gate_enter(struct ft_entrant *entrant)
{
	struct ft_gate *gate = entrant->gate;
	struct census census;

	ngx_shmtx_lock(lock_of(gate));
	entrant->arrival_ns = ft_alarm_now();
	census = take_census(gate);
	if (census.admitted + census.queued < gate->places)
		move(entrant, FT_ADMITTED);
	else if (census.queued < gate->queue_limit)
		move(entrant, FT_QUEUED);
	ngx_shmtx_unlock(lock_of(gate));
	retry_later(gate);
}

void ft_gate_leave(struct ft_entrant *entrant)
{
	struct ft_gate *gate = entrant->gate;

	if (entrant->state == FT_OUTSIDE)
		return;
	ngx_shmtx_lock(lock_of(gate));
	move(entrant, FT_OUTSIDE);
	ngx_shmtx_unlock(lock_of(gate));
	if (first_waiter(gate))
		ft_alarm_set(&gate->retry, ft_alarm_now());
}

void ft_gate_open(struct ft_gate *gate)
{
	struct table *table = gate->zone->data;

	ngx_shmtx_lock(lock_of(gate));
	*own_row(gate) = (struct row){ .pid = ngx_pid };
	table->row_count = ngx_max(table->row_count, (ngx_uint_t)ngx_process_slot + 1);
	ngx_shmtx_unlock(lock_of(gate));
}

ngx_int_t ft_gate_configure(ngx_conf_t *cf, struct ft_gate *gate, const ngx_str_t *name, void *tag)
{
	ngx_str_t zone_name = { .data = ngx_pnalloc(cf->pool, sizeof("fixedtime:") + name->len) };

	if (!zone_name.data)
		return NGX_ERROR;
	zone_name.len = ngx_sprintf(zone_name.data, "fixedtime:%V", name) - zone_name.data;
	gate->zone = ngx_shared_memory_add(cf, &zone_name, ngx_align(ZONE_SIZE, ngx_pagesize), tag);
	if (!gate->zone)
		return NGX_ERROR;
	gate->zone->init = init_zone;
	gate->retry = (struct ft_alarm){ .ring = admit_next, .data = gate };
	ngx_queue_init(&gate->waiters);
	return NGX_OK;
}
