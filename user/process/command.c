#include "process/command.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sudo_user.h"

enum { NOT_STARTED_STATUS = 127, SIGNAL_STATUS_BASE = 128 };

__attribute__((noreturn)) static void run_child(int control_fd, char *const *argv,
						const text_vector *variables,
						void (*before_exec)(void))
{
	char go;
	if (read(control_fd, &go, 1) == 1) {
		vector_for_each(variable, variables)
			putenv(*variable);
		before_exec();
		struct sudo_user user;
		if (!sudo_user_find(&user) || sudo_user_become(&user))
			execvp(argv[0], argv);
		int code = errno;
		file_write_all(control_fd, &code, sizeof(code));
	}
	_exit(NOT_STARTED_STATUS);
}

struct error *command_init(struct command *command, char *const *argv, const text_vector *variables,
			   void (*before_exec)(void))
{
	*command = (struct command){ .name = argv[0], .exit_fd = -1, .control_fd = -1 };
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_errno(errno, "cannot start %s", argv[0]);
	command->control_fd = ends[0];
	AUTO_CLOSE int child_end = ends[1];

	command->pid = fork();
	if (command->pid == 0) {
		close(command->control_fd);
		run_child(child_end, argv, variables, before_exec);
	}
	/* If this was inherited as ignored, the kernel would discard the exit status. */
	signal(SIGCHLD, SIG_DFL);
	if (command->pid > 0)
		command->exit_fd = (int)syscall(SYS_pidfd_open, command->pid, 0);
	return command->exit_fd < 0 ? error_errno(errno, "cannot start %s", argv[0]) : NULL;
}

void command_deinit(struct command *command)
{
	close_indirect(&command->control_fd);
	close_indirect(&command->exit_fd);
}

struct error *command_start(struct command *command)
{
	int code = 0;
	if (send(command->control_fd, "", 1, MSG_NOSIGNAL) != 1 ||
	    read(command->control_fd, &code, sizeof(code)) < 0)
		code = errno;
	if (!code)
		return NULL;
	return error_remedy(error_errno(code, "cannot run %s", command->name),
			    code == ENOENT ? "give its full path, since sudo changes PATH"
					   : "check that it is a program that you may run");
}

bool command_exit_status(const struct command *command, int *status_out)
{
	/* Asking waitid alone could also report a stop that is meant for the start-up hold. */
	struct pollfd exited = { .fd = command->exit_fd, .events = POLLIN };
	siginfo_t info = { 0 };
	if (poll(&exited, 1, 0) != 1 || waitid(P_PID, command->pid, &info, WEXITED | WNOWAIT))
		return false;
	*status_out = info.si_status + (info.si_code == CLD_EXITED ? 0 : SIGNAL_STATUS_BASE);
	return true;
}
