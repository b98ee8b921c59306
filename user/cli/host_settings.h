/* The options about the targets' threads on the CPU. `settings` is a struct record_settings. */
#pragma once

#include "base/error.h"

#define OFF_CPU_HELP "time off the CPU, with its reason and stack:\nall (default) or none"
#define CPU_SAMPLE_HELP "stacks of running threads, this often a second;\nfrom 1 to 10000"
#define LBR_HELP                                                                                   \
	"add the processor's last branches to those samples;\nalone, it means --cpu-sample 99"

struct error *set_off_cpu(void *settings, const char *value);
struct error *set_cpu_sample(void *settings, const char *value);
struct error *set_lbr(void *settings, const char *value);
