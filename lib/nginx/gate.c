// SPDX-License-Identifier: MIT
/*
 * Admits requests by turns among their clients, across workers and reloads.
 *
 * Each request has a slot in a shared table, and every count is taken from the table
 * anew, so a worker that dies leaves no count wrong. Nothing here changes when a request's
 * work ends, since other requests could see that: only when it comes, and when it is answered.
 */
#include "gate.h"

#include <stdbool.h>

#define MAX_SLOTS 65536

/* What one client may have: places without admit=, unread replies, and whole buffers. */
#define CLIENT_PLACES 80
#define CLIENT_UNREAD 128
#define CLIENT_BUFFERS 8

/* The memory for a reply whose client has used up its buffers. */
#define LEAST_ROOM (32 << 10)

/* A worker is not told of what another decides, so it looks at each multiple of this. */
#define RETRY_NS FT_NS_PER_MS
#define SWEEP_MS 100

/* Room for the table and for the slab allocator's own pages. */
#define ZONE_SIZE (2 * sizeof(struct table))

struct ft_slot {
	enum ft_standing standing;
	int worker;
	uint64_t client;
	uint64_t turn, arrival; /* the order of the queue */
	uint64_t admitted_ns; /* 0 if it never had to queue */
	size_t bytes;
};

struct table {
	uint64_t turn; /* the latest that was admitted */
	uint64_t arrivals;
	ngx_pid_t workers[NGX_MAX_PROCESSES];
	ngx_uint_t used; /* the slots after these are free, and may never have been written */
	struct ft_slot slots[MAX_SLOTS];
};

struct census {
	struct ft_slot *vacant;
	/* Of those who compete with the client for places. */
	ngx_uint_t admitted, queued;
	struct ft_slot *first, *last;
	/* Of the client alone. */
	ngx_uint_t unread;
	size_t bytes;
	uint64_t turn;
};

static ngx_int_t init_zone(ngx_shm_zone_t *zone, void *old_table)
{
	zone->data = old_table;
	if (old_table)
		return NGX_OK;
	zone->data = ngx_slab_alloc((ngx_slab_pool_t *)zone->shm.addr, sizeof(struct table));
	if (!zone->data)
		return NGX_ERROR;
	ngx_memzero(zone->data, offsetof(struct table, slots));
	return NGX_OK;
}

/* The master releases this lock if its holder dies. */
static ngx_shmtx_t *lock_of(const struct ft_gate *gate)
{
	return &((ngx_slab_pool_t *)gate->zone->shm.addr)->mutex;
}

/* An IPv6 subscriber has a /64 to choose from, so all of that is one client. */
static uint64_t client_of(const struct sockaddr *address)
{
	const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
	uint64_t prefix;

	if (address->sa_family == AF_INET)
		return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
	if (address->sa_family != AF_INET6)
		return 0;
	if (IN6_IS_ADDR_V4MAPPED(six))
		return ntohl(six->s6_addr32[3]);
	memcpy(&prefix, six, sizeof(prefix));
	return be64toh(prefix);
}

static ngx_uint_t places_of(const struct ft_gate *gate)
{
	return gate->places ? gate->places : CLIENT_PLACES;
}

static bool precedes(const struct ft_slot *one, const struct ft_slot *other)
{
	return one->turn != other->turn ? one->turn < other->turn : one->arrival < other->arrival;
}

static struct census take_census(const struct ft_gate *gate, uint64_t client)
{
	struct table *table = gate->zone->data;
	struct census census = { 0 };

	for (struct ft_slot *slot = table->slots; slot < table->slots + table->used; slot++) {
		if (slot->standing == FT_OUTSIDE) {
			census.vacant = census.vacant ? census.vacant : slot;
			continue;
		}
		if (slot->client == client) {
			census.bytes += slot->bytes;
			if (slot->standing == FT_UNREAD)
				census.unread++;
			else
				census.turn = ngx_max(census.turn, slot->turn);
		} else if (!gate->places) {
			continue;
		}
		census.admitted += slot->standing == FT_ADMITTED;
		if (slot->standing != FT_QUEUED)
			continue;
		census.queued++;
		if (!census.first || precedes(slot, census.first))
			census.first = slot;
		if (!census.last || precedes(census.last, slot))
			census.last = slot;
	}
	if (!census.vacant && table->used < MAX_SLOTS)
		census.vacant = table->slots + table->used;
	return census;
}

static void admit(struct table *table, struct ft_slot *slot, uint64_t when_ns)
{
	slot->standing = FT_ADMITTED;
	slot->admitted_ns = when_ns;
	table->turn = ngx_max(table->turn, slot->turn);
}

/* Hands the free places that @client competes for to those who are next, in any worker. */
static void fill_places(const struct ft_gate *gate, uint64_t client, uint64_t freed_ns)
{
	for (;;) {
		struct census census = take_census(gate, client);

		if (!census.first || census.admitted >= places_of(gate))
			return;
		admit(gate->zone->data, census.first, freed_ns);
	}
}

static void free_slots_of(struct table *table, int worker)
{
	for (struct ft_slot *slot = table->slots; slot < table->slots + table->used; slot++)
		if (slot->worker == worker)
			slot->standing = FT_OUTSIDE;
	table->workers[worker] = 0;
}

static struct ft_entrant *waiter_at(ngx_queue_t *link)
{
	return ngx_queue_data(link, struct ft_entrant, link);
}

/* Frees what dead workers held, and hands on the places that this or a reload has freed. */
static void sweep(struct ft_gate *gate)
{
	struct table *table = gate->zone->data;

	if (ngx_current_msec - gate->swept < SWEEP_MS)
		return;
	gate->swept = ngx_current_msec;
	for (int i = 0; i < NGX_MAX_PROCESSES; i++)
		if (table->workers[i] && kill(table->workers[i], 0) && ngx_errno == NGX_ESRCH)
			free_slots_of(table, i);
	for (ngx_queue_t *link = gate->waiters.next; link != &gate->waiters; link = link->next) {
		fill_places(gate, waiter_at(link)->slot->client, ft_alarm_now());
		if (gate->places)
			break;
	}
}

static void retry_later(struct ft_gate *gate)
{
	if (!ngx_queue_empty(&gate->waiters) && !gate->retry.node.key)
		ft_alarm_set(&gate->retry, (ft_alarm_now() / RETRY_NS + 1) * RETRY_NS);
}

static void retry_now(struct ft_gate *gate)
{
	if (!ngx_queue_empty(&gate->waiters))
		ft_alarm_set(&gate->retry, ft_alarm_now());
}

/* One at a time, so that replies that fall due meanwhile go first. */
static void end_a_wait(void *data)
{
	struct ft_gate *gate = data;
	struct ft_entrant *entrant = NULL;

	ngx_shmtx_lock(lock_of(gate));
	sweep(gate);
	for (ngx_queue_t *link = gate->waiters.next; link != &gate->waiters; link = link->next) {
		if (waiter_at(link)->slot->standing != FT_QUEUED) {
			entrant = waiter_at(link);
			entrant->standing = entrant->slot->standing;
			entrant->admitted_ns = entrant->slot->admitted_ns;
			break;
		}
	}
	ngx_shmtx_unlock(lock_of(gate));

	if (!entrant) {
		retry_later(gate);
		return;
	}
	ngx_queue_remove(&entrant->link);
	retry_now(gate);
	entrant->decided(entrant->data);
}

/*
 * Start-time fair queueing (Goyal, Vin and Cheng, 1996). A client's only request takes the
 * next even turn. Each further one takes an odd turn of its own, after the client's last.
 */
static uint64_t next_turn(const struct table *table, const struct census *census)
{
	uint64_t next = (table->turn | 1) + 1;

	return census->turn ? ngx_max(next, census->turn + 2) | 1 : next;
}

/* A full queue refuses whoever would be last in it, so one client cannot keep others out. */
static bool make_room(const struct ft_gate *gate, const struct census *census, uint64_t turn)
{
	if (census->queued < gate->queue_limit)
		return true;
	if (!census->last || census->last->turn <= turn)
		return false;
	census->last->standing = FT_REFUSED;
	return true;
}

static enum ft_standing take_slot(struct ft_entrant *entrant, uint64_t client)
{
	struct ft_gate *gate = entrant->gate;
	struct table *table = gate->zone->data;
	struct census census = take_census(gate, client);
	bool has_place = census.admitted + census.queued < places_of(gate);
	uint64_t turn = next_turn(table, &census);

	if (!census.vacant || census.unread >= CLIENT_UNREAD ||
	    !(has_place || make_room(gate, &census, turn)))
		return FT_REFUSED;
	if (census.bytes / CLIENT_BUFFERS >= entrant->room)
		entrant->room = ngx_min(entrant->room, LEAST_ROOM);
	entrant->slot = census.vacant;
	*entrant->slot = (struct ft_slot){
		.standing = FT_QUEUED,
		.worker = (int)ngx_process_slot,
		.client = client,
		.turn = turn,
		.arrival = table->arrivals++,
		.bytes = entrant->room,
	};
	table->used += entrant->slot == table->slots + table->used;
	if (has_place)
		admit(table, entrant->slot, 0);
	return entrant->slot->standing;
}

void ft_gate_enter(struct ft_entrant *entrant, const struct sockaddr *address)
{
	struct ft_gate *gate = entrant->gate;

	ngx_shmtx_lock(lock_of(gate));
	sweep(gate);
	entrant->standing = take_slot(entrant, client_of(address));
	ngx_shmtx_unlock(lock_of(gate));
	if (entrant->standing == FT_QUEUED) {
		ngx_queue_insert_tail(&gate->waiters, &entrant->link);
		retry_later(gate);
	}
}

void ft_gate_leave(struct ft_entrant *entrant, size_t unread, uint64_t when_ns)
{
	struct ft_gate *gate = entrant->gate;
	struct table *table = gate->zone->data;
	struct ft_slot *slot = entrant->slot;
	bool had_place;

	if (!slot)
		return;
	if (entrant->standing == FT_QUEUED) {
		ngx_queue_remove(&entrant->link);
	}
	entrant->standing = unread ? FT_UNREAD : FT_OUTSIDE;
	entrant->slot = unread ? slot : NULL;

	ngx_shmtx_lock(lock_of(gate));
	had_place = slot->standing == FT_ADMITTED;
	slot->standing = entrant->standing;
	slot->bytes = unread;
	if (had_place)
		fill_places(gate, slot->client, when_ns);
	while (table->used && table->slots[table->used - 1].standing == FT_OUTSIDE)
		table->used--;
	ngx_shmtx_unlock(lock_of(gate));
	if (had_place)
		retry_now(gate);
}

void ft_gate_open(struct ft_gate *gate)
{
	struct table *table = gate->zone->data;

	ngx_shmtx_lock(lock_of(gate));
	free_slots_of(table, (int)ngx_process_slot);
	table->workers[ngx_process_slot] = ngx_pid;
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
	gate->retry = (struct ft_alarm){ .ring = end_a_wait, .data = gate };
	ngx_queue_init(&gate->waiters);
	return NGX_OK;
}
