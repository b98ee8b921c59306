#include "agent/offer.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/protocol.h"

int offer_connect(void)
{
	struct sockaddr_un address = { AF_UNIX };
	const char *name = secure_getenv(AGENT_SOCKET_VARIABLE);
	size_t size = name ? strlen(name) : 0;
	if (!size || size >= sizeof(address.sun_path))
		return -1;
	memcpy(address.sun_path + 1, name, size);

	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	/* Once gpuobs has gone, any user can take its name. */
	struct ucred peer;
	if (connect(fd, (struct sockaddr *)&address,
		    offsetof(struct sockaddr_un, sun_path) + 1 + size) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    (peer.uid != 0 && peer.uid != geteuid())) {
		close(fd);
		return -1;
	}
	return fd;
}

void offer_send(int socket_fd, int memory_fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ (char[]){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	rights->cmsg_len = CMSG_LEN(sizeof(int));
	memcpy(CMSG_DATA(rights), &memory_fd, sizeof(int));
	/* If this fails, gpuobs finds the memory by itself, or the lease runs out. */
	sendmsg(socket_fd, &message, MSG_NOSIGNAL);
	close(socket_fd);
}
