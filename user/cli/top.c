#include "cli/commands.h"
#include "cli/options.h"

static const struct command_spec spec = { "gpuobs top --help", "" };

int top_main(char **argv)
{
	(void)argv;
	return options_reject(&spec, error_create("top is not built yet"));
}
