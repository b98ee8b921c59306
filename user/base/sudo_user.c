#include "base/sudo_user.h"

#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_id(const char *variable, unsigned int *id_out)
{
	const char *text = getenv(variable);
	if (!text || !*text)
		return false;
	char *end;
	unsigned long long id = strtoull(text, &end, 10);
	*id_out = (unsigned int)id;
	return !*end && id < UINT32_MAX;
}

bool sudo_user_find(struct sudo_user *user_out)
{
	return geteuid() == 0 && read_id("SUDO_UID", &user_out->uid) &&
	       read_id("SUDO_GID", &user_out->gid) && user_out->uid != 0;
}

bool sudo_user_become(const struct sudo_user *user)
{
	/* The groups matter: `video` and `render` give access to the GPU. */
	const struct passwd *account = getpwuid(user->uid);
	if (account ? initgroups(account->pw_name, user->gid) : setgroups(0, NULL))
		return false;
	if (account) {
		setenv("HOME", account->pw_dir, 1);
		setenv("USER", account->pw_name, 1);
		setenv("LOGNAME", account->pw_name, 1);
	}
	return !setresgid(user->gid, user->gid, user->gid) &&
	       !setresuid(user->uid, user->uid, user->uid);
}
