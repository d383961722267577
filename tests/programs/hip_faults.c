/* GPU memory faults, on the real HIP runtime over the stand-in thunk with a GPU. */
// build: -lamdhip64
#define __HIP_PLATFORM_AMD__
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include "scenario.h"

enum { BYTES = 4 * MIB };

static char *memory;

SITE static void allocate(void)
{
    OK(hipMalloc((void **)&memory, BYTES)); // @faulted-memory
}

SITE static void free_memory(void)
{
    OK(hipFree(memory)); // @faulted-free
}

/* The runtime's own thread prints the fault and aborts. */
static void fault_gpu_at(const char *address)
{
    void (*raise_fault)(const void *) = dlsym(RTLD_DEFAULT, "hsaKmtStandInMemoryFault");
    MUST(raise_fault);
    raise_fault(address);
    pause();
}

SCENARIO(fault_in_freed_memory)
{
    allocate();
    free_memory();
    fault_gpu_at(memory + MIB);
}

SCENARIO(fault_past_the_end)
{
    allocate();
    fault_gpu_at(memory + BYTES);
}

SCENARIO(fault_past_the_end_in_freed_memory)
{
    char *neighbour;
    OK(hipMalloc((void **)&neighbour, BYTES));
    for (allocate(); memory + BYTES != neighbour; allocate())
        neighbour = memory;
    OK(hipFree(neighbour));
    fault_gpu_at(memory + BYTES);
}

SCENARIO(fault_at_null)
{
    allocate();
    fault_gpu_at(NULL);
}

SCENARIO(only_the_words)
{
    allocate();
    fprintf(stderr, "Memory access fault by GPU node-1 (Agent handle: 0x1) on address %p.\n", memory);
    abort();
}

SCENARIO(host_reads_freed_memory)
{
    allocate();
    free_memory();
    exit(*(volatile char *)memory);
}
