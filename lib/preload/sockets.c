// SPDX-License-Identifier: MIT
/*
 * Tells a client's socket from a database's or a log's. It asks the kernel and keeps no
 * table, so it does not matter how the descriptor was inherited, passed or duplicated.
 */
#include "reply.h"

#include <core/base/os.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* From the kernel's include/net/tcp_states.h. */
enum { ESTABLISHED = 1, SYN_SENT = 2, CLOSED = 7, CLOSE_WAIT = 8 };

/*
 * The mark belongs to the open file, and so follows it into other processes. It
 * names the signal that O_ASYNC would send anyway.
 */
#define OUTBOUND SIGIO

void ft_socket_mark_outbound(int fd)
{
	if (!ft_syscall(SYS_fcntl, fd, F_GETSIG))
		ft_syscall(SYS_fcntl, fd, F_SETSIG, OUTBOUND);
}

static int option(int fd, int name)
{
	socklen_t size = sizeof(int);
	int value = 0;
	long error = ft_syscall(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);

	/* Another thread may have closed it. */
	if (error && error != -EBADF && error != -ENOTSOCK)
		ft_die("until = reply cannot tell whose socket descriptor %d is (error %ld); let getsockopt, getsockname and getpeername through any seccomp filter",
		       fd, -error);
	return value;
}

/* @call is getsockname or getpeername. Returns 0 for an unnamed end, and -1 for none. */
static int name_length(long call, int fd)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);

	if (ft_syscall(call, fd, &address, &size) == -ENOTCONN)
		return -1;
	return (int)(size - sizeof(address.ss_family));
}

/* An accepted socket bears its listener's name. One that has connected seldom has any. */
static enum ft_peer examine_unix(struct ft_socket *socket)
{
	int fd = socket->fd, peer = name_length(SYS_getpeername, fd);

	if (peer >= 0 && name_length(SYS_getsockname, fd) > 0)
		return FT_PEER_CLIENT;
	socket->is_channel = !peer;
	return peer ? FT_PEER_NONE : FT_PEER_POSSIBLE;
}

static enum ft_peer examine_stream(struct ft_socket *socket)
{
	struct tcp_info tcp = { 0 };
	socklen_t size = sizeof(tcp);

	if (ft_syscall(SYS_getsockopt, socket->fd, IPPROTO_TCP, TCP_INFO, &tcp, &size) ||
	    size < offsetof(struct tcp_info, tcpi_dsack_dups))
		return name_length(SYS_getpeername, socket->fd) < 0 ? FT_PEER_NONE : FT_PEER_CLIENT;
	if (tcp.tcpi_state == SYN_SENT || (tcp.tcpi_state == CLOSED && !tcp.tcpi_segs_in))
		return FT_PEER_NONE;
	/* One that connected outside the tree has no mark, but only such a one counts its SYN. */
	if ((tcp.tcpi_state == ESTABLISHED || tcp.tcpi_state == CLOSE_WAIT) &&
	    tcp.tcpi_bytes_acked > tcp.tcpi_bytes_sent) {
		ft_socket_mark_outbound(socket->fd);
		return FT_PEER_NONE;
	}
	socket->is_counted = true;
	socket->has_unsent = tcp.tcpi_notsent_bytes;
	socket->written = tcp.tcpi_bytes_sent - tcp.tcpi_bytes_retrans + tcp.tcpi_notsent_bytes;
	return FT_PEER_CLIENT;
}

struct ft_socket ft_socket_examine(int fd)
{
	struct ft_socket socket = { .fd = fd };
	struct stat file = { 0 };
	int domain, type;

	if (fd < 0 || ft_syscall(SYS_newfstatat, fd, "", &file, AT_EMPTY_PATH))
		return socket;
	/* An eventfd has no type. */
	socket.is_channel = S_ISFIFO(file.st_mode) || !(file.st_mode & S_IFMT);
	if (!S_ISSOCK(file.st_mode) || ft_syscall(SYS_fcntl, fd, F_GETSIG) == OUTBOUND)
		return socket;
	socket.inode = file.st_ino;
	domain = option(fd, SO_DOMAIN);
	type = option(fd, SO_TYPE);
	if (domain == AF_NETLINK || domain == AF_ALG)
		return socket;
	if (type != SOCK_STREAM && type != SOCK_SEQPACKET)
		socket.peer = FT_PEER_POSSIBLE;
	else if (option(fd, SO_ACCEPTCONN))
		socket.peer = FT_PEER_LISTENER;
	else
		socket.peer = domain == AF_UNIX ? examine_unix(&socket) : examine_stream(&socket);
	return socket;
}

struct ft_socket ft_socket_find_source(const int *recent, size_t count)
{
	struct ft_socket best = { 0 };

	for (size_t i = 0; i < count && best.peer != FT_PEER_CLIENT; i++) {
		struct ft_socket each = ft_socket_examine(recent[i]);

		each.is_latest = !best.peer;
		if (each.peer >= FT_PEER_POSSIBLE && each.peer > best.peer)
			best = each;
	}
	return best;
}

long ft_socket_ready(int fd)
{
	int bytes = 0;

	ft_syscall(SYS_ioctl, fd, FIONREAD, &bytes);
	return bytes;
}

bool ft_socket_is_given(const struct ft_socket *socket)
{
	struct ucred maker = { 0 };
	socklen_t size = sizeof(maker);

	return socket->peer == FT_PEER_POSSIBLE && socket->is_channel &&
	       !ft_syscall(SYS_getsockopt, socket->fd, SOL_SOCKET, SO_PEERCRED, &maker, &size) &&
	       maker.pid != ft_syscall(SYS_getpid);
}
