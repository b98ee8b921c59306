/* The program that runs one back end for gpuobs. See sampler.h. */
#pragma once

/* Takes the back end's name, and gpuobs's pid. */
int sampler_main(char **argv);
