/* Makes a library of a workload, for `wedge MOUNT_POINT LIBRARY ARGUMENTS...` to run first. */
#include <stdio.h>

int main(int argc, char **argv);

__attribute__((constructor)) static void run_main(int argc, char **argv)
{
	main(argc - 2, argv + 2);
	fflush(stdout);
}
