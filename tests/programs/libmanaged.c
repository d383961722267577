/* The native half of goroutines.go and Managed.java. */
// build: -l:libcuda.so.1
#include "common.h"
#include "stand-ins/cuda.h"

void use_gpu(void)
{
    cu_handle context, memory;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc_v2(&memory, KIB));
    OK(cuMemFree_v2(memory));
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

void Java_Managed_useGpu(void *environment, void *class)
{
    use_gpu();
}
