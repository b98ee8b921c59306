#include "cli/commands.h"
#include "cli/options.h"

static const struct command_spec spec = { "gpuobs stuck --help", "" };

int stuck_main(char **argv)
{
	(void)argv;
	return options_reject(&spec, error_create("stuck is not built yet"));
}
