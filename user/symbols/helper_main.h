/*
 * The process that reads symbols and debug information. Those come from the target, and the
 * libraries that parse them can crash, hang or use any amount of memory on a corrupt file.
 */
#pragma once

/* Serves requests until gpuobs closes the socket. */
int symbol_helper_main(char **argv);
