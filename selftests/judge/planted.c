// SPDX-License-Identifier: MIT
/*
 * Leaks a number by taking that many microseconds, in one of several shapes.
 *
 *   planted narrow|optional|talkative|tail|twice NUMBER
 *   planted serve PORT     the same as narrow, for "GET /NUMBER" on loopback
 *   planted answer PORT    likewise, in a function that replies itself
 */
#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The empty statement after a call keeps it from becoming a jump. */
#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL __asm__ volatile("")

static inline __attribute__((always_inline)) void spin(long us)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - start.tv_sec) * 1000000000L + now.tv_nsec - start.tv_nsec < us * 1000);
}

KEEP void steady(void)
{
	spin(20);
}

KEEP void check_secret(long us)
{
	spin(us);
}

KEEP void check_other_secret(long us)
{
	spin(us + 1);
}

KEEP void narrow(long us)
{
	steady();
	check_secret(us);
	NO_TAIL_CALL;
}

KEEP void optional(long us)
{
	if (us)
		check_secret(us);
	NO_TAIL_CALL;
}

KEEP void talkative(long us)
{
	spin(us);
	dprintf(STDOUT_FILENO, "done\n");
	NO_TAIL_CALL;
}

/* A fifth of the leak lies outside check_secret(). */
KEEP void tail(long us)
{
	check_secret(us);
	spin(us / 4);
}

static const char reply[] = "HTTP/1.1 204 No Content\r\n\r\n";

KEEP void answer(int client, long us)
{
	spin(us);
	send(client, reply, strlen(reply), MSG_NOSIGNAL);
	NO_TAIL_CALL;
}

static int serve(long port, bool in_one_function)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), client, on = 1;
	char request[4096] = "";

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, (void *)&address, sizeof(address)) || listen(listener, 8))
		return 1;
	while ((client = accept(listener, NULL, NULL)) >= 0) {
		while (read(client, request, sizeof(request) - 1) > 0) {
			long us = strtol(request + strlen("GET /"), NULL, 10);

			if (in_one_function) {
				answer(client, us);
				continue;
			}
			narrow(us);
			send(client, reply, strlen(reply), MSG_NOSIGNAL);
		}
		close(client);
	}
	return 1;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	long number = strtol(argv[2], NULL, 10);

	if (!strcmp(argv[1], "serve") || !strcmp(argv[1], "answer"))
		return serve(number, !strcmp(argv[1], "answer"));
	if (!strcmp(argv[1], "optional"))
		optional(number);
	else if (!strcmp(argv[1], "talkative"))
		talkative(number);
	else if (!strcmp(argv[1], "tail"))
		tail(number);
	else
		narrow(number);
	if (!strcmp(argv[1], "twice"))
		check_other_secret(number);
	return puts("bye") < 0 || fflush(stdout);
}
