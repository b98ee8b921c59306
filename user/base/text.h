/* Turns bytes from a target into text. Each result is a new string that the caller frees. */
#pragma once

#include <stddef.h>

/* Valid UTF-8: a byte that is not part of a character becomes \xNN. */
char *text_valid_utf8(const char *bytes);

/*
 * One line that cannot steer a terminal: control and direction characters become \xNN too. Past
 * `max_characters` it ends in "...".
 */
char *text_printable(const char *bytes, size_t max_characters);
