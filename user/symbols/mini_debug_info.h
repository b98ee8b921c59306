#pragma once

#include "process/module.h"

/* The compressed symbol table that Fedora and its kin keep in a stripped file; or NULL. */
struct module *mini_debug_info_open(const struct module *module);
