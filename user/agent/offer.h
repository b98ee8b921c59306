/*
 * Hands the memory to the gpuobs that started this process. Nothing is then missed at the start,
 * nor of a process that ends before gpuobs could have looked for it.
 */
#pragma once

/* Returns -1 unless that gpuobs is still there. */
int offer_connect(void);
/* Closes the socket. */
void offer_send(int socket_fd, int memory_fd);
