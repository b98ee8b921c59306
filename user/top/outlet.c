#include "top/outlet.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

/* O_NONBLOCK would also hit the shell. A terminal that is writable takes about this much. */
enum { TERMINAL_ROOM_BYTES = 256 };

bool outlet_flush(struct outlet *outlet)
{
	struct pollfd out = { STDOUT_FILENO, POLLOUT };
	while (!outlet->failure && poll(&out, 1, 0) > 0) {
		if (out.revents & (POLLERR | POLLHUP))
			outlet->failure = EPIPE;
		if (outlet->failure || !outlet->pending.count)
			break;
		size_t room = isatty(STDOUT_FILENO) ? TERMINAL_ROOM_BYTES : PIPE_BUF;
		ssize_t written = write(STDOUT_FILENO, outlet->pending.items,
					MIN(outlet->pending.count, room));
		if (written < 0) {
			outlet->failure = errno == EAGAIN || errno == EINTR ? 0 : errno;
			break;
		}
		vector_erase(&outlet->pending, 0, (size_t)written);
	}
	if (outlet->failure)
		outlet->pending.count = 0;
	return !outlet->pending.count;
}

void outlet_finish(struct outlet *outlet, int stop_fd, int timeout_ms)
{
	struct pollfd fds[] = { { STDOUT_FILENO, POLLOUT }, { stop_fd, POLLIN } };
	while (!outlet_flush(outlet) && poll(fds, ARRAY_SIZE(fds), timeout_ms) && !fds[1].revents) {
	}
}
