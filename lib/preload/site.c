// SPDX-License-Identifier: MIT
/* Sites: patched functions whose calls run inside an interval. */
#include "reply.h"
#include "tree.h"

#include <stdatomic.h>
#include <string.h>

#define MAX_INTERRUPTED 256

/* A frame's cookie holds these bits, and the address of what it has interrupted. */
enum { BEGINNING = 1, BEGUN = 2, WAS_INSIDE = 4, STAGE_MASK = 7 };

struct site {
	struct ft_probe probe;
	struct ft_target *target;
	const struct link_map *map; /* NULL once unloaded; the site then waits for a reload */
	uintptr_t address;
	uintptr_t symbol;
	struct site *next;
};

static struct site *sites;

/* Not the thread's own storage, which every thread would pay for out of its stack. */
static struct interrupted {
	struct ft_aside aside;
	const struct site *site;
	const struct ft_thread *_Atomic owner; /* NULL while it is free */
} interrupted[MAX_INTERRUPTED];

static const struct ft_probe apart_probe;

static struct interrupted *interrupted_by(const struct ft_frame *frame)
{
	return (struct interrupted *)(frame->cookie & ~(uint64_t)STAGE_MASK);
}

static const struct ft_target *target_of(const struct ft_frame *frame)
{
	if (frame->probe == &apart_probe)
		return interrupted_by(frame)->site->target;
	return ((const struct site *)frame->probe)->target;
}

/* A forked child has its parent's frames, but not the nest that would pad a call inside them. */
static bool is_recursion(const struct ft_frame *frame, const struct ft_target *target)
{
	if (!ft_self.nest.depth || !ft_link_connected(&ft_self.link))
		return false;
	for (; frame->outer && !frame->is_apart; frame = frame->outer)
		if (target_of(frame->outer)->interval == target->interval)
			return true;
	return false;
}

/* Such a call gets a probe of its own, so that no other call's way out has to look for it. */
static void interrupt(struct ft_frame *frame, const struct site *site)
{
	struct interrupted *slot = interrupted;

	while (!atomic_compare_exchange_strong(&slot->owner, &(const struct ft_thread *){ NULL },
					       &ft_self))
		if (++slot == interrupted + MAX_INTERRUPTED)
			ft_die("%s: more than %d hooked calls are interrupted at once; block signals around them",
			       site->target->text, MAX_INTERRUPTED);
	slot->site = site;
	ft_set_aside(&slot->aside);
	frame->cookie = (uintptr_t)slot;
	atomic_signal_fence(memory_order_seq_cst);
	frame->probe = &apart_probe;
}

/* Not inlined, so that other hooks' calls need no stack for the name. */
static __attribute__((noinline)) int begin_keyed(const struct site *site,
						 const struct ft_call *call)
{
	char name[FT_KIND_SIZE];
	const char *kind = NULL;

	if (ft_nest_wants_kind(site->target->interval))
		kind = ft_openssl_kind(site->map, site->target->key_holder, call, name);
	return ft_nest_open(site->target->interval, &(struct ft_request){ .kind = kind });
}

static bool begin(struct ft_frame *frame, struct ft_call *call)
{
	const struct site *site = (const struct site *)frame->probe;
	const struct ft_target *target = site->target;
	uint32_t length = 0;

	if (!target->hook->until_reply && is_recursion(frame, target))
		return false;
	if (target->unless_null_arg && !ft_call_argument(call, target->unless_null_arg))
		return false;
	if (target->is_public && target->is_public(call, site->symbol))
		return false;
	/* The low half only: the ABI leaves the rest of an int's register undefined. */
	if (target->hook->length_arg)
		length = (uint32_t)ft_call_argument(call, target->hook->length_arg);
	if (frame->is_apart)
		interrupt(frame, site);
	if (ft_hold.is_held && !target->hook->until_reply)
		ft_hold_expire();
	frame->cookie |= BEGINNING;
	if (target->hook->until_reply)
		frame->cookie |= ft_hold_enter(target->interval, length) ? WAS_INSIDE : 0;
	else if (target->key_holder ? begin_keyed(site, call)
				    : fixed_time_begin_length(target->interval, length))
		ft_die("%s: %s", target->text, fixed_time_error());
	frame->cookie |= BEGUN;
	return true;
}

static void end(const struct ft_frame *frame)
{
	const struct ft_target *target = ((const struct site *)frame->probe)->target;

	if (ft_nest_close(target->interval, (const void *)frame->return_address))
		ft_die("%s: %s", target->text, fixed_time_error());
}

static void leave_held(const struct ft_frame *frame)
{
	ft_hold_leave(frame->cookie & WAS_INSIDE);
}

/* A jump out of the function is one more way to return, and the hold goes on. */
static void cut_held(const struct ft_frame *frame, const struct ft_target *target)
{
	if (frame->cookie & BEGUN)
		leave_held(frame);
	else if ((frame->cookie & BEGINNING) && !ft_hold.is_held)
		ft_nest_cut(target->interval, false);
}

/* A child that exits inside its parent's call leaves the pad to the parent, which may be waiting. */
static void cut(const struct ft_frame *frame, bool exits)
{
	const struct ft_target *target = target_of(frame);
	struct interrupted *slot = interrupted_by(frame);
	bool pads = (frame->cookie & BEGUN) && (ft_self.nest.depth || !exits);

	if (target->hook->until_reply)
		cut_held(frame, target);
	else if ((frame->cookie & BEGINNING) && ft_nest_cut(target->interval, pads))
		ft_die("%s: %s", target->text, fixed_time_error());
	if (!slot)
		return;
	ft_take_back(&slot->aside);
	/* Should a jump come now, it must find nothing left to do. */
	((struct ft_frame *)frame)->probe = &slot->site->probe;
	atomic_signal_fence(memory_order_seq_cst);
	((struct ft_frame *)frame)->cookie = 0;
	slot->owner = NULL;
}

static void leave_apart(const struct ft_frame *frame)
{
	cut(frame, false);
}

static const struct ft_probe apart_probe = { .leave = leave_apart, .cut = cut };

void ft_sites_fork(void)
{
	for (struct interrupted *slot = interrupted; slot < interrupted + MAX_INTERRUPTED; slot++)
		if (slot->owner && slot->owner != &ft_self)
			slot->owner = NULL;
}

/* Aliases and versions often share one address. */
static bool is_hooked_already(struct ft_target *target, uintptr_t address)
{
	for (const struct site *site = sites; site; site = site->next) {
		const struct ft_hook *other = site->target->hook;

		if (!site->map || site->address != address)
			continue;
		if (strcmp(other->section, target->hook->section) != 0)
			ft_target_refuse(target,
					 "[%s] hooks the same function on line %u; keep one",
					 other->section, other->line);
		return true;
	}
	return false;
}

/* A library that is loaded and unloaded for each request must not leak a stub each time. */
static struct site *site_for(struct ft_target *target)
{
	struct site *site;

	for (site = sites; site; site = site->next)
		if (!site->map && site->target == target)
			return site;
	site = ft_allocate(sizeof(*site));
	site->target = target;
	site->next = sites;
	sites = site;
	return site;
}

void ft_site_add(struct ft_target *target, const struct ft_object *object,
		 const struct ft_function *function, uintptr_t symbol)
{
	bool is_alias = is_hooked_already(target, function->address);
	bool is_libc = ft_object_is_named(object, "libc.so.6");
	struct site *site = site_for(target);
	const char *refusal;

	if (ft_policy_problem)
		ft_refuse("%s", ft_policy_problem);
	if (object->is_go)
		ft_target_refuse(
			target,
			"%s is a Go program, which moves its stacks; call libfixedtime from its source",
			object->path);
	/* Every launcher has libc too. */
	if (!is_libc)
		ft_tree_serve();
	ft_contexts_wrap_handlers();
	site->map = object->map;
	site->address = function->address;
	site->symbol = symbol;
	target->sites++;
	if (is_alias)
		return;

	site->probe.enter = begin;
	site->probe.leave = target->hook->until_reply ? leave_held : end;
	site->probe.last = ft_stages_run;
	site->probe.cut = cut;
	site->probe.used_by_callbacks = is_libc;
	if (ft_object_is_named(object, "libfixedtime.so.1"))
		refusal = "the pad itself runs it";
	else if (ft_object_is_fragment(object, function->address))
		refusal = "it is a part of a function, which is jumped to and not called";
	else if (ft_index_branches_into(object, function->address))
		refusal = "other code branches into its first five bytes";
	else
		refusal = ft_probe_place(&site->probe, function);
	if (refusal)
		ft_target_refuse(target, "%s; hook its caller instead", refusal);
}

void ft_sites_drop(const struct link_map *map)
{
	for (struct site *site = sites; site; site = site->next) {
		if (site->map == map) {
			site->map = NULL;
			site->target->sites--;
		}
	}
}
