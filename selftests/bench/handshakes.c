// SPDX-License-Identifier: MIT
/*
 * Times full TLS 1.2 handshakes, from connect() on, with several servers on loopback.
 * The classes ask for two names, to which a server may give two keys. A server that
 * cannot has a twin with the second key, and is written PORT/PORT.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

#include "interleave.h"

static const char *const names[] = { "a.test", "b.test" };
static SSL_CTX *context;
static int classes;

static int connect_to(uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	/* A reset leaves no TIME_WAIT behind, which would use up the ports. */
	struct linger reset = { .l_onoff = 1 };
	struct timeval patience = { .tv_sec = 10 };
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		err(1, "127.0.0.1:%u", port);
	return fd;
}

static void shake_hands(struct method *server, const struct call *call)
{
	int fd = connect_to(server->ports[call->input]);
	SSL *session = SSL_new(context);

	if (!session || !SSL_set_fd(session, fd) ||
	    !SSL_set_tlsext_host_name(session, names[call->input]) || SSL_connect(session) != 1)
		errx(1, "the handshake with 127.0.0.1:%u failed", server->ports[call->input]);
	SSL_shutdown(session);
	SSL_free(session);
	close(fd);
}

static uintptr_t draw_name(int kind)
{
	return kind % classes;
}

int main(int argc, char **argv)
{
	struct method servers[MAX_METHODS];
	int count = argc - 3;

	if (count < 1 || count > MAX_METHODS)
		errx(2, "usage: handshakes SECONDS CLASSES PORT...");
	classes = argv[2][0] == '2' ? 2 : 1;
	/* The group is named: a slow one from the system's settings would dilute the overhead. */
	context = SSL_CTX_new(TLS_client_method());
	if (!context || !SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION) ||
	    !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM") ||
	    !SSL_CTX_set1_groups_list(context, "P-256"))
		errx(1, "OpenSSL offers no TLS 1.2 with ECDHE");
	for (int i = 0; i < count; i++) {
		char *rest;
		uint16_t port = strtoul(argv[3 + i], &rest, 10);

		servers[i] = (struct method){
			.run = shake_hands,
			.ports = { port, *rest == '/' ? strtoul(rest + 1, NULL, 10) : port }
		};
	}
	interleave(servers, count, draw_name, strtod(argv[1], NULL));
	return 0;
}
