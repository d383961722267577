/* CUDA calls that come too late: after exit has begun, after a release, or after a fork. */
// build: -lcuda_exiting
#include <sys/wait.h>

#include "scenario.h"
#include "stand-ins/cuda.h"

static cu_handle memory;

static void allocate(void)
{
    cu_handle context;
    OK(cuInit(0)); // @cuda-init
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc_v2(&memory, MIB));
}

static void free_memory(void)
{
    OK(cuMemFree_v2(memory)); // @cuda-free-at-exit
}

SCENARIO(early_handler)
{
    OK(atexit(free_memory));
    allocate();
}

SCENARIO(late_handler)
{
    allocate();
    OK(atexit(free_memory));
}

SCENARIO(destroyed_stream)
{
    cu_handle stream;
    allocate();
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamDestroy_v2(stream));
    cuMemFreeAsync(memory, stream); // @destroyed_stream
}

SCENARIO(forked_child)
{
    allocate();
    if (!fork()) {
        checkpoint("forked");
        free_memory();
        _exit(0);
    }
    wait(NULL);
}
