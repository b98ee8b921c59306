#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "devices/sampler_main.h"
#include "devices/sampler_protocol.h"
#include "symbols/helper_main.h"
#include "symbols/helper_protocol.h"

static const struct {
	const char *name;
	int (*run)(char **argv);
} commands[] = {
	{ "record", record_main },	   { "sample", sample_main },
	{ "sidecar", sidecar_main },	   { "report", report_main },
	{ "stuck", stuck_main },	   { "top", top_main },
	{ "convert", convert_main },	   { "counters", counters_main },
	{ "doctor", doctor_main },	   { "env", env_main },
	{ SAMPLER_COMMAND, sampler_main }, { HELPER_COMMAND, symbol_helper_main },
};

/* With stderr closed, the trace could get its number, and the status lines with it. */
static void occupy_standard_fds(void)
{
	int fd;
	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_indirect(&fd);
}

int main(int argc, char **argv)
{
	occupy_standard_fds();
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].run(argv + 2);
	}
	return record_main(argc ? argv + 1 : argv);
}
