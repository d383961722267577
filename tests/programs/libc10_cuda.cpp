// Has the file name and the function names of PyTorch's caching allocator.
// build: -l:libcuda.so.1
#include "common.h"
#include "stand-ins/cuda.h"

namespace c10::cuda::CUDACachingAllocator
{
SITE static cu_handle alloc_block()
{
    cu_handle block;
    OK(cuMemAlloc_v2(&block, 2 * MIB));
    return block;
}
} // namespace c10::cuda::CUDACachingAllocator

extern "C" void plugin_start()
{
    cu_handle context;
    OK(cuInit(0));
    OK(cuCtxCreate_v2(&context, 0, 0));
    REPEAT(12) {
        c10::cuda::CUDACachingAllocator::alloc_block();
        OK(cuMemFree_v2(c10::cuda::CUDACachingAllocator::alloc_block()));
    }
}
