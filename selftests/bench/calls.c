// SPDX-License-Identifier: MIT
/* Times one subject under several methods. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "methods.h"
#include "subjects.h"

#define USAGE "usage: calls empty|map|powm|rsa|unblinded|ecdsa [SECONDS BUDGET_NS METHOD...]"

static uintptr_t draw_turns(int kind)
{
	return kind ? 11 : 1;
}

/* The paper's test loop: a few cycles, so that an empty call still has a secret to be judged by. */
static void turn(uintptr_t turns)
{
	__asm__ volatile("1: nop; loop 1b" : "+c"(turns) : : "memory");
}

static const struct subject empty_subject = { "empty", NULL, draw_turns, turn, NULL, false };

int main(int argc, char **argv)
{
	static const struct subject *const subjects[] = {
		&empty_subject,	    &map_subject,   &powm_subject, &rsa_subject,
		&unblinded_subject, &ecdsa_subject, NULL
	};
	const struct subject *const *subject = subjects;
	struct method methods[MAX_METHODS];
	int count = argc - 4;

	if ((count < 1 && argc != 2) || count > MAX_METHODS)
		errx(2, USAGE);
	while (*subject && strcmp((*subject)->name, argv[1]) != 0)
		subject++;
	if (!*subject)
		errx(2, USAGE);

	if ((*subject)->set_up)
		(*subject)->set_up();
	if (argc == 2) {
		methods[0] = method_of_peer(*subject);
		serve_turns(methods, (*subject)->draw);
		return 0;
	}
	for (int i = 0; i < count; i++)
		methods[i] = method_named(argv[4 + i], *subject, strtod(argv[3], NULL));
	interleave(methods, count, (*subject)->draw, strtod(argv[2], NULL));
	return 0;
}
