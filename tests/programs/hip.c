/* HIP, on the real runtime over the stand-in thunk with a GPU. */
// build: -lamdhip64
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include "scenario.h"

struct step {
    void *device, *host;
    hipStream_t stream;
    hipEvent_t event;
};

SITE static struct step begin_step(void)
{
    struct step step;
    OK(hipMalloc(&step.device, MIB)); // @hip-memory
    OK(hipHostMalloc(&step.host, 64 * KIB, 0)); // @hip-host-memory
    OK(hipStreamCreate(&step.stream)); // @hip-stream
    OK(hipEventCreate(&step.event)); // @hip-event
    return step;
}

static void end_step(struct step step)
{
    OK(hipEventDestroy(step.event));
    OK(hipStreamDestroy(step.stream));
    OK(hipHostFree(step.host));
    OK(hipFree(step.device));
}

SCENARIO(balanced)
{
    REPEAT(12)
        end_step(begin_step());
    OK(hipFree(NULL));
}

SCENARIO(every_other_step_leaks)
{
    REPEAT(12) {
        begin_step();
        end_step(begin_step());
    }
}

SCENARIO(double_free)
{
    void *memory;
    OK(hipMalloc(&memory, MIB));
    OK(hipFree(memory)); // @hip-first-free
    MUST(hipFree(memory) != hipSuccess); // @hip-second-free
}

SCENARIO(device_reset)
{
    void *memory;
    REPEAT(3)
        OK(hipMalloc(&memory, MIB));
    OK(hipDeviceReset());
}
