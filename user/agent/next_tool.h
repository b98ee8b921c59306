/* The injection library that the user had set, whose place the agent has taken. */
#pragma once

/* Its entry point of that name. NULL if there is none, or it is `own`. It stays loaded. */
void *next_tool_entry(const char *variable, const char *symbol, const void *own);
