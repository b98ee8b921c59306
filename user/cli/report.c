#include "cli/commands.h"
#include "cli/options.h"

static const struct command_spec spec = { "gpuobs report --help", "" };

int report_main(char **argv)
{
	(void)argv;
	return options_reject(&spec, error_create("report is not built yet"));
}
