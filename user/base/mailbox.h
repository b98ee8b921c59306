/* Passes items between threads, in order. A zeroed mailbox is empty and ready. */
#pragma once

#include <pthread.h>

#include "base/vector.h"

#define MAILBOX(type)                                                                              \
	struct {                                                                                   \
		pthread_mutex_t lock;                                                              \
		VECTOR(type) queue;                                                                \
	}

#define mailbox_post(mailbox, ...)                                                                 \
	do {                                                                                       \
		pthread_mutex_lock(&(mailbox)->lock);                                              \
		vector_push(&(mailbox)->queue, __VA_ARGS__);                                       \
		pthread_mutex_unlock(&(mailbox)->lock);                                            \
	} while (0)

/* Moves everything that was posted to the end of a vector. */
#define mailbox_collect(mailbox, vector)                                                           \
	do {                                                                                       \
		pthread_mutex_lock(&(mailbox)->lock);                                              \
		if ((mailbox)->queue.count)                                                        \
			vector_append(vector, (mailbox)->queue.items, (mailbox)->queue.count);     \
		(mailbox)->queue.count = 0;                                                        \
		pthread_mutex_unlock(&(mailbox)->lock);                                            \
	} while (0)
