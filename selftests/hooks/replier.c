// SPDX-License-Identifier: MIT
/*
 * A server whose requests say what to do: "STEP... | STEP...". The first steps run
 * in handle(), which the tests hook, and the rest after its return. "STEP:N" gives a number.
 *
 * Descriptor 0 is where its clients come from: a listener, a socket that passes
 * them on, or the one client itself.
 */
#include <aio.h>
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "core/base/os.h"

#define HOOKED __attribute__((noinline, used))
#define IS(name) (!strcmp(step, name))

static int client;
static struct sockaddr_storage sender;
static socklen_t sender_size;
static jmp_buf way_out;
static ucontext_t server, coroutine;
static sem_t handed_over;

static void run(char *steps);

HOOKED void handle(char *steps)
{
	run(steps);
	__asm__ volatile("");
}

/* For a second section. The step of this name runs the steps that are left in it. */
HOOKED void inner(char *steps)
{
	run(steps);
	__asm__ volatile("");
}

static void need(long result)
{
	if (result < 0)
		err(1, "replier");
}

static void work(long us)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 < us);
}

static void reply_by_stream(const char *mode)
{
	FILE *stream = fdopen(dup(client), mode);

	need(stream ? fputc('!', stream) : -1);
	need(fclose(stream));
}

static void reply_from_file(bool by_pipe)
{
	int ends[2];

	if (by_pipe)
		need(pipe(ends));
	else
		ends[1] = dup(ends[0] = memfd_create("reply", 0));
	need(write(ends[1], "!", 1));
	need(by_pipe ? splice(ends[0], NULL, client, NULL, 1, 0)
		     : sendfile(client, ends[0], &(off_t){ 0 }, 1));
	close(ends[0]);
	close(ends[1]);
}

static void reply_by_aio(void)
{
	struct aiocb block = { .aio_fildes = client, .aio_buf = "!", .aio_nbytes = 1 };

	need(aio_write(&block));
	while (aio_error(&block) == EINPROGRESS)
		usleep(100);
}

static void reply_by_list(bool by_kernel)
{
	struct aiocb block = {
		.aio_fildes = client, .aio_lio_opcode = LIO_WRITE, .aio_buf = "!", .aio_nbytes = 1
	};
	struct iocb request = { .aio_fildes = (uint32_t)client,
				.aio_lio_opcode = IOCB_CMD_PWRITE,
				.aio_buf = (uintptr_t) "!",
				.aio_nbytes = 1 };
	static aio_context_t context;

	if (by_kernel && !context)
		need(syscall(SYS_io_setup, 8, &context));
	need(by_kernel ? syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request })
		       : lio_listio(LIO_WAIT, (struct aiocb *[]){ NULL, &block }, 2, NULL));
}

/* The byte is queued unseen, and waits for the option. */
static void reply_by_option(int name, int value)
{
	need(setsockopt(client, IPPROTO_TCP, TCP_CORK, &(int){ 1 }, sizeof(int)));
	need(ft_syscall(SYS_write, client, "!", 1));
	need(setsockopt(client, IPPROTO_TCP, name, &value, sizeof(value)));
}

/* Another process replies once it is told to, by a pipe or by a socket pair. */
static void reply_by_relay(bool by_pipe)
{
	int ends[2];
	char byte;

	need(by_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	if (!fork())
		_exit(read(ends[0], &byte, 1) < 0 || ft_syscall(SYS_write, client, "!", 1) < 0);
	need(write(ends[1], "!", 1));
	need(wait(NULL));
}

static void on_signal(int number)
{
	(void)number;
	if (write(client, "!", 1) < 0)
		_exit(1);
}

static void *reply_and_post(void *unused)
{
	need(write(client, "!", 1));
	sem_post(&handed_over);
	return unused;
}

static bool reply(const char *step)
{
	struct iovec part = { "!", 1 };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = &part, .msg_iovlen = 1 } };
	pthread_t thread;
	int status;

	if (IS("write"))
		need(write(client, "!", 1));
	else if (IS("writev"))
		need(writev(client, &part, 1));
	else if (IS("pwritev2"))
		need(pwritev2(client, &part, 1, -1, 0));
	else if (IS("send"))
		need(send(client, "!", 1, 0));
	else if (IS("sendto"))
		need(sendto(client, "!", 1, 0, sender_size ? (void *)&sender : NULL, sender_size));
	else if (IS("sendmsg"))
		need(sendmsg(client, &message.msg_hdr, 0));
	else if (IS("sendmmsg"))
		need(sendmmsg(client, &message, 1, 0));
	else if (IS("sendfile") || IS("splice"))
		reply_from_file(IS("splice"));
	else if (IS("stdio") || IS("nocancel"))
		reply_by_stream(IS("stdio") ? "w" : "wc");
	else if (IS("dprintf"))
		need(dprintf(client, "!"));
	else if (IS("aio"))
		reply_by_aio();
	else if (IS("lio_listio") || IS("io_submit"))
		reply_by_list(IS("io_submit"));
	else if (IS("uncork") || IS("nodelay"))
		reply_by_option(IS("uncork") ? TCP_CORK : TCP_NODELAY, IS("nodelay"));
	else if (IS("by_pipe") || IS("by_pair"))
		reply_by_relay(IS("by_pipe"));
	else if (IS("continue"))
		need(dprintf(client, "HTTP/1.1 100 Continue\r\n\r\n"));
	else if (IS("syscall"))
		need(syscall(SYS_sendto, client, "!", 1, 0, NULL, 0));
	else if (IS("signal"))
		need(signal(SIGUSR1, on_signal) == SIG_ERR ? -1 : raise(SIGUSR1));
	else if (IS("child"))
		fork() ? need(wait(&status)) : _exit(write(client, "!", 1) < 0);
	else if (IS("raw"))
		need(ft_syscall(SYS_write, client, "!", 1));
	else if (IS("handover"))
		need(-(pthread_create(&thread, NULL, reply_and_post, NULL) ||
		       pthread_detach(thread) || sem_wait(&handed_over)));
	else
		return false;
	return true;
}

static bool wait_for_clients(const char *step)
{
	fd_set set = { 0 };
	int fd;

	FD_SET(0, &set);
	if (IS("epoll")) {
		need(fd = epoll_create1(0));
		need(epoll_wait(fd, &(struct epoll_event){ 0 }, 1, 0));
		close(fd);
	} else if (IS("poll")) {
		need(poll(&(struct pollfd){ .fd = client, .events = POLLIN }, 1, 0));
	} else if (IS("select")) {
		need(select(1, &set, NULL, NULL, &(struct timeval){ 0 }));
	} else if (IS("peek")) {
		recv(client, &fd, 1, MSG_DONTWAIT);
	} else if (IS("read")) {
		need(read(client, &fd, 1));
	} else if (IS("await")) {
		need(poll(&(struct pollfd){ .fd = client, .events = POLLIN }, 1, -1));
	} else if (IS("read_all")) {
		need(recv(client, &fd, 1, MSG_WAITALL));
	} else {
		return false;
	}
	return true;
}

static bool leave(const char *step)
{
	if (IS("close"))
		need(close(client));
	else if (IS("shutdown"))
		need(shutdown(client, SHUT_WR));
	else if (IS("dup2"))
		need(dup2(STDERR_FILENO, client));
	else if (IS("close_range"))
		need(close_range(client, client, 0));
	else if (IS("exit"))
		exit(0);
	else if (IS("_exit"))
		_exit(0);
	else if (IS("exec"))
		need(fcntl(client, F_SETFD, FD_CLOEXEC) ?: execl("/bin/true", "true", NULL));
	else if (IS("pthread_exit"))
		pthread_exit(NULL);
	else if (IS("longjmp"))
		longjmp(way_out, 1);
	else
		return false;
	return true;
}

static void write_to(int domain, int type, const void *address, socklen_t size)
{
	int fd = socket(domain, type, 0);

	if (type == SOCK_STREAM) {
		need(connect(fd, address, size));
		need(write(fd, "a", 1) + write(fd, "b", 1));
	} else {
		need(sendto(fd, "a", 1, 0, address, size));
	}
	need(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0));
	close(fd);
}

static void spawn_and_close(void)
{
	posix_spawn_file_actions_t actions;
	int status;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, client);
	need(-posix_spawn(NULL, "/bin/true", &actions, NULL, (char *[]){ "true", NULL }, environ));
	need(wait(&status));
}

static bool do_other(const char *step, long number)
{
	struct sockaddr_in port = { .sin_family = AF_INET,
				    .sin_port = htons((uint16_t)number),
				    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	int ends[2];

	if (IS("work"))
		work(number);
	else if (IS("sleep"))
		usleep((useconds_t)number);
	else if (IS("idle"))
		need(sem_post(&handed_over) ?: sem_wait(&handed_over));
	else if (IS("tcp") || IS("udp"))
		write_to(AF_INET, IS("tcp") ? SOCK_STREAM : SOCK_DGRAM, &port, sizeof(port));
	else if (IS("netlink"))
		write_to(AF_NETLINK, SOCK_RAW, &kernel, sizeof(kernel));
	else if (IS("fd"))
		need(write((int)number, "a", 1));
	else if (IS("pair"))
		need(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ?: write(ends[0], "a", 1));
	else if (IS("copy"))
		need(close(dup(client)));
	else if (IS("spawn"))
		spawn_and_close();
	else if (IS("again"))
		handle((char[]){ "" });
	else if (IS("yield"))
		need(swapcontext(&coroutine, &server));
	else
		return IS("worker"); /* which has chosen the thread already */
	return true;
}

static void run(char *steps)
{
	for (char *step; (step = strsep(&steps, " "));) {
		char *number = step;

		strsep(&number, ":");
		if (IS("inner")) {
			inner(steps);
			return;
		}
		if (*step && !reply(step) && !wait_for_clients(step) && !leave(step) &&
		    !do_other(step, number ? strtol(number, NULL, 10) : 0))
			errx(1, "no step is called %s", step);
	}
}

static char request[256];

static void answer(void)
{
	char *after = strchr(request, '|');

	if (after)
		*after++ = '\0';
	if (!setjmp(way_out))
		handle(request);
	if (after)
		run(after);
}

static void *answer_in_thread(void *unused)
{
	answer();
	return unused;
}

/* While the request's coroutine is suspended, another's call comes between. */
static void answer_in_coroutine(void)
{
	static char stack[1 << 18];

	need(getcontext(&coroutine));
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	coroutine.uc_link = &server;
	makecontext(&coroutine, answer, 0);
	need(swapcontext(&server, &coroutine));
	handle((char[]){ "" });
	need(swapcontext(&server, &coroutine));
}

static void *serve(void *unused)
{
	for (;;) {
		pthread_t thread;
		ssize_t size;

		sender_size = sizeof(sender);
		size = recvfrom(client, request, sizeof(request) - 1, 0, (void *)&sender,
				&sender_size);
		if (size <= 0)
			return unused;
		request[size] = '\0';
		if (strstr(request, "yield"))
			answer_in_coroutine();
		else if (strstr(request, "worker"))
			need(-(pthread_create(&thread, NULL, answer_in_thread, NULL) ||
			       pthread_join(thread, NULL)));
		else
			answer();
	}
}

static int receive_client(void)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message = { .msg_iov = &(struct iovec){ request, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	int fd = -1;

	if (recvmsg(0, &message, 0) > 0 && CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
	return fd;
}

int main(int argc, char **argv)
{
	const char *step = argc == 2 ? argv[1] : "";
	pthread_t thread;

	if (IS("inherit"))
		return !!serve(NULL);
	if (!IS("accept") && !IS("receive"))
		errx(2, "usage: replier accept|receive|inherit");
	while ((client = IS("accept") ? accept(0, NULL, NULL) : receive_client()) >= 0) {
		need(-(pthread_create(&thread, NULL, serve, NULL) || pthread_join(thread, NULL)));
		close(client);
	}
	return 0;
}
