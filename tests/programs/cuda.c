/* The CUDA driver API, on the stand-in. */
// build: -l:libcuda.so.1
#include "stand-ins/cuda.h"
#include "scenario.h"

static cu_handle open_primary(void)
{
    cu_handle context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    return context;
}

SITE static cu_handle new_memory(size_t bytes)
{
    cu_handle memory;
    OK(cuMemAlloc_v2(&memory, bytes)); // @cuda-memory
    return memory;
}

SITE static void create_each(bool destroy)
{
    const size_t shape[3] = {16, 16, 1UL << 32 | 1}, properties[4] = {1};
    cu_handle plain = new_memory(MIB), managed, host, async, per_thread, physical, stream, event, module,
              array, graph;
    OK(cuMemAllocManaged(&managed, MIB, 1)); // @cuda-managed
    OK(cuMemAllocHost_v2(&host, MIB)); // @cuda-host
    OK(cuStreamCreate(&stream, 0)); // @cuda-stream
    OK(cuMemAllocAsync(&async, MIB, stream)); // @cuda-async
    OK(cuMemAllocAsync_ptsz(&per_thread, MIB, 0)); // @cuda-ptsz
    OK(cuMemCreate(&physical, MIB, properties, 0)); // @cuda-physical
    OK(cuEventCreate(&event, 0)); // @cuda-event
    OK(cuModuleLoadData(&module, "")); // @cuda-module
    OK(cuArrayCreate_v2(&array, shape)); // @cuda-array
    OK(cuGraphCreate(&graph, 0)); // @cuda-graph
    if (!destroy)
        return;
    OK(cuGraphDestroy(graph));
    OK(cuArrayDestroy(array));
    OK(cuModuleUnload(module));
    OK(cuEventDestroy_v2(event));
    OK(cuMemRelease(physical));
    OK(cuMemFree_v2(per_thread)); /* the two ways to free are interchangeable */
    OK(cuMemFreeAsync(async, stream));
    OK(cuMemFreeAsync_ptsz(plain, 0));
    OK(cuStreamDestroy_v2(stream));
    OK(cuMemFreeHost(host));
    OK(cuMemFree_v2(managed));
}

SCENARIO(each_destroyed)
{
    open_primary();
    REPEAT(12)
        create_each(true);
    OK(cuMemFree_v2(0));
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

SCENARIO(each_leaked)
{
    open_primary();
    REPEAT(12) {
        create_each(false);
        create_each(true);
    }
}

/* The mapping keeps the memory after its handle is released, as the API intends. */
SCENARIO(virtual_memory)
{
    const size_t properties[4] = {1};
    cu_handle range, physical;
    open_primary();
    OK(cuMemAddressReserve(&range, 2 * MIB, 0, 0, 0));
    REPEAT(12) {
        OK(cuMemCreate(&physical, 2 * MIB, properties, 0));
        OK(cuMemMap(range, 2 * MIB, 0, physical, 0));
        OK(cuMemRelease(physical));
        OK(cuMemUnmap(range, 2 * MIB));
    }
    OK(cuMemAddressFree(range, 2 * MIB));
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

/* Frees 3 MiB in the way that the argument names, and leaves 1 KiB in another context. */
SCENARIO(bulk_free)
{
    cu_handle bystander, own;
    OK(cuInit(0));
    OK(cuCtxCreate_v2(&bystander, 0, 0));
    if (strcmp(arguments[0], "destroy") == 0)
        OK(cuCtxCreate_v2(&own, 0, 0));
    else
        own = open_primary();
    cu_handle freed = 0;
    REPEAT(3)
        freed = new_memory(MIB);
    OK(cuCtxSetCurrent(bystander));
    new_memory(KIB);
    if (strcmp(arguments[0], "destroy") == 0)
        OK(cuCtxDestroy_v2(own));
    else if (strcmp(arguments[0], "reset") == 0)
        OK(cuDevicePrimaryCtxReset_v2(0));
    else
        OK(cuDevicePrimaryCtxRelease_v2(0));
    MUST(new_memory(KIB) <= freed);
}

SCENARIO(primary_context_shared)
{
    open_primary();
    open_primary();
    cu_handle memory = new_memory(MIB);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    OK(cuMemFree_v2(memory));
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

SCENARIO(double_free)
{
    open_primary();
    cu_handle memory = new_memory(MIB);
    OK(cuMemFreeAsync_ptsz(memory, 0)); // @cuda-first-free
    MUST(cuMemFree_v2(memory) != CUDA_SUCCESS); // @cuda-second-free
}

/* As libcudart reaches the driver. */
SCENARIO(through_proc_address)
{
    __typeof__(cuMemAlloc_v2) *allocate;
    cu_handle memory;
    open_primary();
    OK(cuGetProcAddress_v2("cuMemAlloc", (void **)&allocate, 12000, 0, NULL));
    OK(allocate(&memory, MIB)); // @proc-address
}

/* Exits with the status that the argument gives. */
SCENARIO(out_of_memory)
{
    cu_handle memory;
    open_primary();
    MUST(cuMemAlloc_v2(&memory, 2 * CUDA_STAND_IN_MEMORY) == CUDA_ERROR_OUT_OF_MEMORY); // @too-much
    exit(atoi(arguments[0]));
}

static void *allocate_many(void *context)
{
    cu_handle blocks[5];
    OK(cuCtxSetCurrent(*(cu_handle *)context));
    for (int i = 0; i < 5; i++)
        blocks[i] = new_memory(KIB);
    for (int i = 0; i < 5; i++)
        OK(cuMemFree_v2(blocks[i]));
    return NULL;
}

/* Correct, with many handles, stacks and calls in progress. */
SCENARIO(crowd)
{
    pthread_t threads[40];
    cu_handle context = open_primary();
    for (int i = 0; i < 40; i++)
        OK(pthread_create(&threads[i], NULL, allocate_many, &context));
    for (int i = 0; i < 40; i++)
        OK(pthread_join(threads[i], NULL));
    create_each(true);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    say("finished");
}

SCENARIO(device_fills_up)
{
    cu_handle memory;
    open_primary();
    REPEAT(3)
        new_memory(CUDA_STAND_IN_MEMORY / 4);
    if (cuMemAlloc_v2(&memory, CUDA_STAND_IN_MEMORY / 2))
        exit(1);
}
