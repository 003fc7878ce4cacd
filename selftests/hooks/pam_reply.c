// SPDX-License-Identifier: MIT
/*
 * A PAM server that is its own client over loopback, with the users and the service of
 * selftests/evidence/pam.c. It prints "class,ns" rows: from the prompt for the password,
 * before which the users are alike, to the kernel's stamp on the reply's packet.
 */
#include <arpa/inet.h>
#include <err.h>
#include <security/pam_appl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WARM_UP 20

static struct timespec prompted;
static int client, server;

static int answer(int count, const struct pam_message **prompts, struct pam_response **replies,
		  void *unused)
{
	(void)prompts;
	(void)unused;
	clock_gettime(CLOCK_REALTIME, &prompted);
	*replies = calloc((size_t)count, sizeof(**replies));
	if (!*replies)
		return PAM_BUF_ERR;
	(*replies)->resp = strdup("not the password");
	return PAM_SUCCESS;
}

static void connect_to_self(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	client = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
	    getsockname(listener, (void *)&address, &size) ||
	    setsockopt(client, SOL_SOCKET, SO_TIMESTAMPNS, &(int){ 1 }, sizeof(int)) ||
	    connect(client, (void *)&address, size))
		err(1, "cannot connect");
	server = accept(listener, NULL, NULL);
}

/* The kernel turns its stamps on a moment after it is asked; until then, this is negative. */
static long time_reply(void)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
	char byte = 0;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct timespec sent = { 0 };

	if (write(server, &byte, 1) != 1 || recvmsg(client, &message, 0) != 1)
		err(1, "cannot reply");
	if (CMSG_FIRSTHDR(&message))
		memcpy(&sent, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(sent));
	return (sent.tv_sec - prompted.tv_sec) * 1000000000L + sent.tv_nsec - prompted.tv_nsec;
}

static long log_in(const char *folder, const char *user)
{
	static const struct pam_conv conversation = { .conv = answer };
	pam_handle_t *handle;
	char request = 0;
	long ns;

	if (pam_start_confdir("evidence", user, &conversation, folder, &handle))
		errx(1, "PAM does not start");
	if (write(client, &request, 1) != 1 || read(server, &request, 1) != 1)
		err(1, "cannot ask");
	if (pam_authenticate(handle, 0) != PAM_AUTH_ERR)
		errx(1, "PAM has not checked the password");
	ns = time_reply();
	pam_end(handle, PAM_AUTH_ERR);
	return ns;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: pam_reply FOLDER SAMPLES");
	connect_to_self();
	puts("class,ns");
	for (long i = -WARM_UP; i < strtol(argv[2], NULL, 10); i++) {
		const char user[] = { (char)('a' + arc4random() % 2), '\0' };
		long ns = log_in(argv[1], user);

		if (i >= 0 && ns < 0)
			errx(1, "the reply has no time stamp");
		if (i >= 0)
			printf("%s,%ld\n", user, ns);
	}
	return 0;
}
