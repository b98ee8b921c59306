/* The programs that write to the ring. They share maps and functions, so they are one unit. */
#include "calls.bpf.h"
#include "host.bpf.h"
#include "tracepoints.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
