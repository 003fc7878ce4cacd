// SPDX-License-Identifier: MIT
/* Finds nginx's static, stripped auth_basic handler through the module structure that it exports. */
#include "target.h"

#define MAX_CANDIDATES 16
#define REQUEST_SIGNATURE 0x50545448 /* "HTTP" */

/* The leading fields of nginx's structures, as they have been since 1.9.11. */
struct http_module {
	const void *preconfiguration;
	const void *postconfiguration;
};

struct module {
	uintptr_t ctx_index, index;
	const char *name;
	uintptr_t spare[2], version;
	const char *signature;
	const struct http_module *ctx;
};

struct auth_basic_conf {
	const void *realm;
};

struct request {
	uint32_t signature;
	const void *connection, *ctx, *main_conf, *srv_conf;
	const struct auth_basic_conf *const *loc_conf;
};

static void find_registration(const struct ft_target *target, const struct ft_object *object,
			      const struct module *module, struct ft_function *out)
{
	if (!object->is_relocated || module->version < 1009011 || !module->ctx ||
	    !ft_object_function(object, (uintptr_t)module->ctx->postconfiguration, 0, out))
		ft_target_refuse(
			target,
			"the module structure in %s has an unknown layout; name the handler as BUILD-ID+OFFSET",
			object->path);
}

/* The module's postconfiguration step registers the handler, and names no other function. */
uintptr_t ft_nginx_locate_handler(const struct ft_target *target, const struct ft_object *object,
				  uintptr_t module)
{
	struct ft_function registration, candidate;
	uint64_t taken[MAX_CANDIDATES];
	size_t count, functions = 0;
	uintptr_t handler = 0;

	find_registration(target, object, (const struct module *)module, &registration);
	count = ft_addresses_taken(&registration, taken, MAX_CANDIDATES);
	for (size_t i = 0; i < count && count <= MAX_CANDIDATES; i++) {
		if (taken[i] != handler && ft_object_function(object, taken[i], 0, &candidate)) {
			handler = taken[i];
			functions++;
		}
	}
	if (functions != 1)
		ft_target_refuse(
			target,
			"%s registers %zu handlers where one is expected; name the handler as BUILD-ID+OFFSET",
			object->path, functions);
	return handler;
}

/* nginx calls the handler for every request, also where auth_basic is not configured. */
bool ft_nginx_has_no_realm(const struct ft_call *call, uintptr_t module)
{
	const struct request *request = (const void *)ft_call_argument(call, 1);

	return request->signature == REQUEST_SIGNATURE &&
	       !request->loc_conf[((const struct module *)module)->ctx_index]->realm;
}
