/* Access to the target's memory and registers. The Makefile picks the CPU's folder. */
#pragma once

#include "registers.bpf.h"
#include "user_memory.bpf.h"
