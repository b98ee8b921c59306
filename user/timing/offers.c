#include "timing/offers.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"

#define PATIENCE_NS (10 * NS_PER_S)

/*
 * Of accepted ones, and again of waiting ones. Each holds a descriptor in flight, which counts
 * against its user's limit of open files, and past that the program's own cannot be sent.
 */
enum { MAX_CONNECTIONS = 64 };

struct error *offers_listen(struct offers *offers, const char *name)
{
	struct sockaddr_un address = { AF_UNIX };
	size_t size = MIN(strlen(name), sizeof(address.sun_path) - 1);
	memcpy(address.sun_path + 1, name, size);
	offers->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (offers->fd < 0 ||
	    bind(offers->fd, (struct sockaddr *)&address,
		 offsetof(struct sockaddr_un, sun_path) + 1 + size) ||
	    listen(offers->fd, MAX_CONNECTIONS))
		return error_errno(errno, "cannot make the socket for the command's agent");
	return NULL;
}

void offers_deinit(struct offers *offers)
{
	vector_for_each(connection, &offers->connections)
		close(connection->fd);
	vector_deinit(&offers->connections);
	close_indirect(&offers->fd);
}

static void drop(struct offers *offers, size_t index)
{
	close(offers->connections.items[index].fd);
	vector_erase(&offers->connections, index, 1);
}

void offers_accept(struct offers *offers, uint64_t now_ns)
{
	while (offers->connections.count &&
	       offers->connections.items[0].since_ns + PATIENCE_NS < now_ns)
		drop(offers, 0);
	while (offers->fd >= 0 && offers->connections.count < MAX_CONNECTIONS) {
		int fd = accept4(offers->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd < 0)
			return;
		struct ucred peer = { 0 };
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
		vector_push(&offers->connections, (struct connection){ fd, peer.pid, now_ns });
	}
}

/* Returns false if nothing has come yet. */
static bool receive(int socket_fd, int *fd_out)
{
	/* With room for exactly one descriptor, the kernel closes any others. */
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message = { .msg_iov = &(struct iovec){ (char[]){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	*fd_out = -1;
	if (recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC) < 0)
		return errno != EAGAIN;
	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(fd_out, CMSG_DATA(rights), sizeof(int));
	return true;
}

void offers_receive(struct offers *offers, bool (*is_target)(void *context, int pid),
		    void (*take)(void *context, int pid, int fd), void *context)
{
	for (size_t i = 0; i < offers->connections.count;) {
		const struct connection *connection = &offers->connections.items[i];
		int fd;
		if (!is_target(context, connection->pid) || !receive(connection->fd, &fd)) {
			i++;
			continue;
		}
		if (fd >= 0)
			take(context, connection->pid, fd);
		drop(offers, i);
	}
}
