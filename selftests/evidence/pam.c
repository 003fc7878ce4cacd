// SPDX-License-Identifier: MIT
/*
 * Times pam_authenticate() for the users "a" and "b", each with a wrong password,
 * under the service "evidence" of a given folder. The output is that of rows.h.
 * With "reply", the time includes a request and its reply, over loopback to itself.
 */
#include <arpa/inet.h>
#include <security/pam_appl.h>
#include <string.h>
#include <unistd.h>

#define BATCH 50
#include "../leakage/rows.h"

static int answer(int count, const struct pam_message **prompts, struct pam_response **replies,
		  void *unused)
{
	(void)prompts;
	(void)unused;
	*replies = calloc((size_t)count, sizeof(**replies));
	if (!*replies)
		return PAM_BUF_ERR;
	(*replies)->resp = strdup("not the password");
	return PAM_SUCCESS;
}

static void connect_to_self(int *client, int *server)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	*client = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
	    getsockname(listener, (void *)&address, &size) ||
	    connect(*client, (void *)&address, size))
		err(1, "cannot connect");
	*server = accept(listener, NULL, NULL);
}

static void pass_byte(int from, int to)
{
	char byte = 0;

	if (write(from, &byte, 1) != 1 || read(to, &byte, 1) != 1)
		err(1, "cannot pass a byte");
}

int main(int argc, char **argv)
{
	static const struct pam_conv conversation = { .conv = answer };
	bool replies = argc > 1 && !strcmp(argv[1], "reply");
	int client = -1, server = -1;
	struct rows rows;

	if (argc != 3 + replies)
		errx(2, "usage: pam [reply] FOLDER SAMPLES");
	argv += replies;
	if (replies)
		connect_to_self(&client, &server);
	for (rows_open(&rows, argv[2]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			const char user[] = { (char)('a' + rows.batch[i].class), '\0' };
			pam_handle_t *handle;
			uint64_t start;
			int result;

			if (pam_start_confdir("evidence", user, &conversation, argv[1], &handle))
				errx(1, "PAM does not start");
			start = ft_x86_tsc();
			if (replies)
				pass_byte(client, server);
			result = pam_authenticate(handle, 0);
			if (replies)
				pass_byte(server, client);
			rows.batch[i].ticks = ft_x86_tsc() - start;
			if (result != PAM_AUTH_ERR)
				errx(1, "%s", pam_strerror(handle, result));
			pam_end(handle, result);
		}
	}
	return 0;
}
