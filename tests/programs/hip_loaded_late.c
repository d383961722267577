/* Loads the real HIP runtime on demand, as a plug-in host does, and frees its memory in an exit handler. */
#include <dlfcn.h>

#include "scenario.h"

static void *hip, *memory;

static void allocate(void)
{
    MUST(hip = dlopen("libamdhip64.so", RTLD_NOW));
    checkpoint("loaded");
    OK(((int (*)(void **, size_t))dlsym(hip, "hipMalloc"))(&memory, MIB));
}

static void free_memory(void)
{
    ((int (*)(void *))dlsym(hip, "hipFree"))(memory); // @late-hip-free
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
