/* The stand-in libcuda with an exit handler, which cuInit registers. */
#define cuInit start_driver
#include "stand-ins/cuda.c" // NOLINT(bugprone-suspicious-include)
#undef cuInit
#include "common.h"

static void tear_down(void)
{
    say("driver gone");
}

int cuInit(unsigned flags)
{
    OK(atexit(tear_down));
    return start_driver(flags);
}
