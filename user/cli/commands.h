/* Each takes the words after the command's name, and returns the exit status. */
#pragma once

int record_main(char **argv);
int sample_main(char **argv);
int sidecar_main(char **argv);
int report_main(char **argv);
int stuck_main(char **argv);
int top_main(char **argv);
int convert_main(char **argv);
int counters_main(char **argv);
int env_main(char **argv);
int doctor_main(char **argv);
