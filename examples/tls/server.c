// SPDX-License-Identifier: MIT
/*
 * A TLS server whose whole state machine is protected, after Braun, Jana and Boneh.
 *
 * An interval must not wait for the network, nor send before its deadline. So
 * OpenSSL reads and writes memory only, and runs in one interval from each
 * read of the socket to the next write. Which interval depends only on how far
 * the handshake has come, and the peer knows that.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fixedtime.h>
#include <getopt.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <unistd.h>

#define CHUNK 16384
#define IDLE_SECONDS 5

static const char usage[] =
	"usage: tls-server [--unprotected] [--connections N] CERTIFICATE KEY PORT\n"
	"Serves HTTPS on 127.0.0.1, one connection at a time. Port 0 picks a free one.\n";
static const char reply[] = "HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nhello\n";

enum stage { HELLO, KEYS, RECORDS, STAGES };
static const char *const names[STAGES] = { "tls-hello", "tls-keys", "tls-records" };
static struct fixed_time_interval *intervals[STAGES];
static bool is_protected = true;

struct connection {
	SSL *ssl;
	BIO *input, *output;
	enum { WANTS_INPUT, CAN_GO_ON, OVER } next;
};

static enum stage stage_of(const SSL *ssl)
{
	OSSL_HANDSHAKE_STATE state = SSL_get_state(ssl);
	char unused;

	if (SSL_is_init_finished(ssl))
		return RECORDS;
	if (state == TLS_ST_BEFORE || state == TLS_ST_SR_CLNT_HELLO)
		return HELLO;
	/* After a HelloRetryRequest the signature is still to come. */
	if (SSL_version(ssl) == TLS1_3_VERSION && !SSL_get_finished(ssl, &unused, 0))
		return HELLO;
	return KEYS;
}

/* The protected work: as much of one stage as the input allows. Failures are padded too. */
static void advance(void *argument)
{
	struct connection *connection = argument;
	SSL *ssl = connection->ssl;
	char request[CHUNK];
	int result;

	if (!SSL_is_init_finished(ssl)) {
		result = SSL_do_handshake(ssl);
		connection->next = BIO_pending(connection->input) ? CAN_GO_ON : WANTS_INPUT;
	} else {
		result = SSL_read(ssl, request, sizeof(request));
		if (result > 0 && SSL_write(ssl, reply, sizeof(reply) - 1) > 0)
			SSL_shutdown(ssl);
		connection->next = OVER;
	}
	if (result <= 0)
		connection->next =
			SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ ? WANTS_INPUT : OVER;
	ERR_clear_error();
}

static bool receive(int peer, BIO *input)
{
	char bytes[CHUNK];
	ssize_t count = recv(peer, bytes, sizeof(bytes), 0);

	return count > 0 && BIO_write(input, bytes, (int)count) == count;
}

static bool transmit(int peer, BIO *output)
{
	char *bytes;
	long count = BIO_get_mem_data(output, &bytes);

	return !count || (send(peer, bytes, count, MSG_NOSIGNAL) == count && BIO_reset(output) > 0);
}

static void serve(SSL_CTX *context, int peer)
{
	struct connection connection = { SSL_new(context), BIO_new(BIO_s_mem()),
					 BIO_new(BIO_s_mem()), WANTS_INPUT };

	if (!connection.ssl || !connection.input || !connection.output)
		errx(1, "out of memory");
	SSL_set_bio(connection.ssl, connection.input, connection.output);
	SSL_set_accept_state(connection.ssl);

	while (connection.next == CAN_GO_ON ||
	       (connection.next == WANTS_INPUT && receive(peer, connection.input))) {
		if (!is_protected)
			advance(&connection);
		else if (fixed_time_call(intervals[stage_of(connection.ssl)], advance, &connection))
			errx(1, "%s", fixed_time_error());
		if (!transmit(peer, connection.output))
			break;
	}
	SSL_free(connection.ssl);
}

static SSL_CTX *make_context(const char *certificate, const char *key)
{
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());

	if (!context || SSL_CTX_use_certificate_chain_file(context, certificate) != 1 ||
	    SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1) {
		ERR_print_errors_fp(stderr);
		errx(2, "cannot use %s with %s; give a matching pair in PEM", certificate, key);
	}
	/* A renegotiation would sign under the budget for records. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
	return context;
}

/* Accepted sockets inherit TCP_NODELAY. */
static int listen_on(uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN) ||
	    getsockname(listener, (struct sockaddr *)&address, &size))
		err(2, "cannot listen on port %u", port);
	printf("listening on 127.0.0.1:%u\n", ntohs(address.sin_port));
	fflush(stdout);
	return listener;
}

static void report(void)
{
	for (int stage = 0; is_protected && stage < STAGES; stage++) {
		struct fixed_time_stats stats = { .size = sizeof(stats) };

		fixed_time_get_stats(intervals[stage], &stats);
		printf("%s: %" PRIu64 " calls, %" PRIu64 " overtimes\n", names[stage], stats.calls,
		       stats.overtimes);
	}
}

static long number(const char *text, long most)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (end == text || *end || value < 0 || value > most)
		errx(2, "\"%s\" is not a number from 0 to %ld", text, most);
	return value;
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "unprotected", no_argument, NULL, 'u' },
						 { "connections", required_argument, NULL, 'n' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct timeval idle = { .tv_sec = IDLE_SECONDS };
	long connections = LONG_MAX;
	int option, listener;
	SSL_CTX *context;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) == 'u' || option == 'n') {
		if (option == 'u')
			is_protected = false;
		else
			connections = number(optarg, INT_MAX);
	}
	if (option != -1 || argc - optind != 3) {
		fputs(usage, option == 'h' ? stdout : stderr);
		return option == 'h' ? 0 : 2;
	}
	for (int stage = 0; is_protected && stage < STAGES; stage++)
		if (fixed_time_lookup(names[stage], &intervals[stage]))
			errx(2, "%s", fixed_time_error());
	context = make_context(argv[optind], argv[optind + 1]);
	listener = listen_on((uint16_t)number(argv[optind + 2], UINT16_MAX));

	while (connections--) {
		int peer = accept(listener, NULL, NULL);

		if (peer < 0 || setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &idle, sizeof(idle)))
			err(1, "accept");
		serve(context, peer);
		close(peer);
	}
	report();
	SSL_CTX_free(context);
	return 0;
}
