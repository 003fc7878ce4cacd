// SPDX-License-Identifier: MIT
/*
 * "ways WAY" reads a work's nanoseconds from each line, does that under the policy's [subject],
 * and prints the nanoseconds that an observer saw. way.py and Way.java do the same.
 */
#include <arpa/inet.h>
#include <pthread.h>

#include "../unit/calls.h"

static struct fixed_time_interval *interval;
static int client, listener;

void __attribute__((noinline)) work(uint64_t ns)
{
	compute_for(ns);
	__asm__ volatile("");
}

static void by_api(uint64_t ns)
{
	timed_call(interval, ns);
}

static void by_ticket(uint64_t ns)
{
	struct fixed_time_ticket ticket;
	uint64_t wake_ns;

	EXPECT(!fixed_time_ticket_take(interval, 0, &ticket));
	work(ns);
	EXPECT(!fixed_time_ticket_wait(&ticket, UINT64_MAX, &wake_ns));
}

static void *serve(void *unused)
{
	int connection = accept(listener, NULL, NULL);
	uint64_t ns;

	while (read(connection, &ns, sizeof(ns)) == sizeof(ns)) {
		work(ns);
		EXPECT(write(connection, "", 1) == 1);
	}
	return unused;
}

static void start_server(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	socklen_t size = sizeof(address);
	pthread_t thread;

	listener = socket(AF_INET, SOCK_STREAM, 0);
	client = socket(AF_INET, SOCK_STREAM, 0);
	EXPECT(!bind(listener, &address, size) && !listen(listener, 1));
	EXPECT(!getsockname(listener, &address, &size) && !connect(client, &address, size));
	EXPECT(!pthread_create(&thread, NULL, serve, NULL));
}

static void by_request(uint64_t ns)
{
	char reply;

	EXPECT(write(client, &ns, sizeof(ns)) == sizeof(ns) && read(client, &reply, 1) == 1);
}

static void observe(void (*call)(uint64_t ns))
{
	char line[32];

	setlinebuf(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t ns = strtoull(line, NULL, 10), start = ft_clock_monotonic();

		call(ns);
		printf("%llu\n", (unsigned long long)(ft_clock_monotonic() - start));
	}
}

TEST(api)
{
	EXPECT(!fixed_time_lookup("subject", &interval));
	observe(by_api);
}

TEST(ticket)
{
	EXPECT(!fixed_time_lookup("subject", &interval));
	observe(by_ticket);
}

TEST(hook)
{
	observe(work);
}

TEST(reply)
{
	start_server();
	observe(by_request);
}
