/* The person behind `sudo gpuobs`, who owns its files and runs its command. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct sudo_user {
	uid_t uid;
	gid_t gid;
};

/* Returns false unless this process is root and another user made it so with sudo. */
bool sudo_user_find(struct sudo_user *user_out);
/* Takes on the user's ids, groups and login variables for good. Returns false with errno set. */
bool sudo_user_become(const struct sudo_user *user);
