/* HIP on AMD's runtime, from ROCm 5.2 to 6.3. */
#include "api/api.h"
#include "api/cuda_array.h"
#include "api/hip_status.h"
#include "base/util.h"

// clang-format off
enum {
    MEMORY = 1, HOST, ASYNC, POOL, REGISTERED, IPC, RANGE, PHYSICAL, MAPPING, CONTEXT, PRIMARY, STREAM, EVENT,
    MODULE, ARRAY, MIPMAP, TEXTURE, SURFACE, GRAPH, GRAPH_EXEC, EXTERNAL, SEMAPHORE, GRAPHICS,
};

#define ADDRESS (TYPE_IN_CONTEXT | TYPE_IS_ADDRESS)

/* A HIP context is only another name for its device: unlike in CUDA, its end frees nothing. */
static const struct handle_type types[] = {
    [MEMORY]     = {"memory",             "allocation",          "allocations",          "hipFree",                       .flags = ADDRESS | TYPE_DEVICE_MEMORY, .freed_as = HOST},
    [HOST]       = {"host-memory",        "host allocation",     "host allocations",     "hipHostFree",                   .flags = ADDRESS, .freed_as = MEMORY},
    [ASYNC]      = {"async-memory",       "pool allocation",     "pool allocations",     "hipFreeAsync",                  .flags = ADDRESS | TYPE_DEVICE_MEMORY | TYPE_REPLAYABLE, .freed_as = MEMORY},
    [POOL]       = {"memory-pool",        "memory pool",         "memory pools",         "hipMemPoolDestroy",             .flags = TYPE_IN_CONTEXT},
    [REGISTERED] = {"registered-memory",  "registered range",    "registered ranges",    "hipHostUnregister",             .flags = ADDRESS},
    [IPC]        = {"ipc-memory",         "IPC mapping",         "IPC mappings",         "hipIpcCloseMemHandle",          .flags = ADDRESS},
    [RANGE]      = {"address-range",      "address range",       "address ranges",       "hipMemAddressFree",             .flags = ADDRESS},
    [PHYSICAL]   = {"physical-memory",    "physical allocation", "physical allocations", "hipMemRelease",                 .flags = TYPE_IN_CONTEXT | TYPE_DEVICE_MEMORY},
    [MAPPING]    = {"mapping",            "mapping",             "mappings",             "hipMemUnmap",                   .flags = ADDRESS | TYPE_PINS_PARENT},
    [CONTEXT]    = {"context",            "context",             "contexts",             "hipCtxDestroy",                 .flags = 0},
    [PRIMARY]    = {"primary-context",    "primary context",     "primary contexts",     "hipDevicePrimaryCtxRelease",    .flags = TYPE_ZERO_IS_VALID},
    [STREAM]     = {"stream",             "stream",              "streams",              "hipStreamDestroy",              .flags = TYPE_IN_CONTEXT},
    [EVENT]      = {"event",              "event",               "events",               "hipEventDestroy",               .flags = TYPE_IN_CONTEXT},
    [MODULE]     = {"module",             "module",              "modules",              "hipModuleUnload",               .flags = TYPE_IN_CONTEXT},
    [ARRAY]      = {"array",              "array",               "arrays",               "hipFreeArray",                  .flags = TYPE_IN_CONTEXT | TYPE_DEVICE_MEMORY},
    [MIPMAP]     = {"mipmapped-array",    "mipmapped array",     "mipmapped arrays",     "hipFreeMipmappedArray",         .flags = TYPE_IN_CONTEXT | TYPE_DEVICE_MEMORY},
    [TEXTURE]    = {"texture",            "texture object",      "texture objects",      "hipDestroyTextureObject",       .flags = TYPE_IN_CONTEXT},
    [SURFACE]    = {"surface",            "surface object",      "surface objects",      "hipDestroySurfaceObject",       .flags = TYPE_IN_CONTEXT},
    [GRAPH]      = {"graph",              "graph",               "graphs",               "hipGraphDestroy",               .flags = TYPE_IN_CONTEXT},
    [GRAPH_EXEC] = {"graph-exec",         "executable graph",    "executable graphs",    "hipGraphExecDestroy",           .flags = TYPE_IN_CONTEXT},
    [EXTERNAL]   = {"external-memory",    "memory import",       "memory imports",       "hipDestroyExternalMemory",      .flags = TYPE_IN_CONTEXT},
    [SEMAPHORE]  = {"external-semaphore", "semaphore import",    "semaphore imports",    "hipDestroyExternalSemaphore",   .flags = TYPE_IN_CONTEXT},
    [GRAPHICS]   = {"graphics-resource",  "graphics resource",   "graphics resources",   "hipGraphicsUnregisterResource", .flags = TYPE_IN_CONTEXT},
};

static const struct call calls[] = {
    USES(hipInit,                                 .flags = 0),
    USES(hipDeviceSynchronize,                    .flags = CALL_WAITS),
    USES(hipStreamSynchronize,                    .flags = CALL_WAITS, .uses = {HANDLE(1, STREAM)}),
    USES(hipEventSynchronize,                     .flags = CALL_WAITS, .uses = {HANDLE(1, EVENT)}),
    USES(hipStreamBeginCapture,                   .flags = CALL_BEGINS_CAPTURE, .uses = {HANDLE(1, STREAM)}),
    USES(hipGetDeviceCount,                       .flags = 0),
    ROW(hipDeviceReset,                           CALL_RESETS, .flags = 0),

    /* Every context of one device is the same pointer. */
    ACQUIRES(hipCtxCreate,                        CONTEXT,     .handle = OUT(1)),
    RELEASES(hipCtxDestroy,                       CONTEXT,     .handle = ARG(1)),
    ACQUIRES(hipDevicePrimaryCtxRetain,           PRIMARY,     .handle = ARG32(2)),
    RELEASES(hipDevicePrimaryCtxRelease,          PRIMARY,     .handle = ARG32(1)),

    CREATES(hipMalloc,                            MEMORY,      .handle = OUT(1), .bytes = ARG(2)),
    CREATES(hipExtMallocWithFlags,                MEMORY,      .handle = OUT(1), .bytes = ARG(2)),
    CREATES(hipMallocManaged,                     MEMORY,      .handle = OUT(1), .bytes = ARG(2)),
    CREATES(hipMallocPitch,                       MEMORY,      .handle = OUT(1), .bytes = OUT(2), .times = ARG(4)),
    CREATES(hipMemAllocPitch,                     MEMORY,      .handle = OUT(1), .bytes = OUT(2), .times = ARG(4)),
    CREATES(hipMalloc3D,                          MEMORY,      .handle = OUT(1), .measure = hip_pitched_3d_bytes),
    RELEASES(hipFree,                             MEMORY,      .handle = ARG(1)),

    CREATES(hipHostMalloc,                        HOST,        .handle = OUT(1), .bytes = ARG(2)),
    CREATES(hipHostAlloc,                         HOST,        .handle = OUT(1), .bytes = ARG(2)),
    CREATES(hipMallocHost,                        HOST,        .handle = OUT(1), .bytes = ARG(2)),
    CREATES(hipMemAllocHost,                      HOST,        .handle = OUT(1), .bytes = ARG(2)),
    RELEASES(hipHostFree,                         HOST,        .handle = ARG(1)),
    RELEASES(hipFreeHost,                         HOST,        .handle = ARG(1)),
    ACQUIRES(hipHostRegister,                     REGISTERED,  .handle = ARG(1), .bytes = ARG(2)),
    RELEASES(hipHostUnregister,                   REGISTERED,  .handle = ARG(1)),
    ACQUIRES(hipIpcOpenMemHandle,                 IPC,         .handle = OUT(1)),
    RELEASES(hipIpcCloseMemHandle,                IPC,         .handle = ARG(1)),

    CREATES(hipMallocAsync,                       ASYNC,       .handle = OUT(1), .bytes = ARG(2), .uses = {HANDLE(3, STREAM)}),
    CREATES(hipMallocFromPoolAsync,               ASYNC,       .handle = OUT(1), .bytes = ARG(2), .uses = {HANDLE(4, STREAM)}, .parent = HANDLE(3, POOL)),
    ACQUIRES(hipMemPoolImportPointer,             ASYNC,       .handle = OUT(1), .parent = HANDLE(2, POOL)),
    /* Like hipFree, it takes memory from any allocator. */
    RELEASES(hipFreeAsync,                        MEMORY,      .handle = ARG(1), .uses = {HANDLE(2, STREAM)}),
    CREATES(hipMemPoolCreate,                     POOL,        .handle = OUT(1)),
    ACQUIRES(hipMemPoolImportFromShareableHandle, POOL,        .handle = OUT(1)),
    RELEASES(hipMemPoolDestroy,                   POOL,        .handle = ARG(1)),

    CREATES(hipMemAddressReserve,                 RANGE,       .handle = OUT(1), .bytes = ARG(2)),
    RELEASES(hipMemAddressFree,                   RANGE,       .handle = ARG(1)),
    CREATES(hipMemCreate,                         PHYSICAL,    .handle = OUT(1), .bytes = ARG(2)),
    ACQUIRES(hipMemImportFromShareableHandle,     PHYSICAL,    .handle = OUT(1)),
    ACQUIRES(hipMemRetainAllocationHandle,        PHYSICAL,    .handle = OUT(1)),
    RELEASES(hipMemRelease,                       PHYSICAL,    .handle = ARG(1)),
    CREATES(hipMemMap,                            MAPPING,     .handle = ARG(1), .bytes = ARG(2), .parent = HANDLE(4, PHYSICAL)),
    RELEASES(hipMemUnmap,                         MAPPING,     .handle = ARG(1), .bytes = ARG(2)),

    CREATES(hipStreamCreate,                      STREAM,      .handle = OUT(1)),
    CREATES(hipStreamCreateWithFlags,             STREAM,      .handle = OUT(1)),
    CREATES(hipStreamCreateWithPriority,          STREAM,      .handle = OUT(1)),
    CREATES(hipExtStreamCreateWithCUMask,         STREAM,      .handle = OUT(1)),
    RELEASES(hipStreamDestroy,                    STREAM,      .handle = ARG(1)),
    CREATES(hipEventCreate,                       EVENT,       .handle = OUT(1)),
    CREATES(hipEventCreateWithFlags,              EVENT,       .handle = OUT(1)),
    CREATES(hipIpcOpenEventHandle,                EVENT,       .handle = OUT(1)),
    RELEASES(hipEventDestroy,                     EVENT,       .handle = ARG(1)),

    CREATES(hipModuleLoad,                        MODULE,      .handle = OUT(1)),
    CREATES(hipModuleLoadData,                    MODULE,      .handle = OUT(1)),
    CREATES(hipModuleLoadDataEx,                  MODULE,      .handle = OUT(1)),
    RELEASES(hipModuleUnload,                     MODULE,      .handle = ARG(1)),

    CREATES(hipMallocArray,                       ARRAY,       .handle = OUT(1), CHANNELS_2D(2)),
    CREATES(hipMalloc3DArray,                     ARRAY,       .handle = OUT(1), CHANNELS_3D(2)),
    CREATES(hipArrayCreate,                       ARRAY,       .handle = OUT(1), SIZE_2D(2)),
    CREATES(hipArray3DCreate,                     ARRAY,       .handle = OUT(1), SIZE_3D(2)),
    RELEASES(hipFreeArray,                        ARRAY,       .handle = ARG(1)),
    RELEASES(hipArrayDestroy,                     ARRAY,       .handle = ARG(1)),
    CREATES(hipMallocMipmappedArray,              MIPMAP,      .handle = OUT(1), CHANNELS_3D(2)),
    CREATES(hipMipmappedArrayCreate,              MIPMAP,      .handle = OUT(1), SIZE_3D(2)),
    RELEASES(hipFreeMipmappedArray,               MIPMAP,      .handle = ARG(1)),
    RELEASES(hipMipmappedArrayDestroy,            MIPMAP,      .handle = ARG(1)),

    CREATES(hipCreateTextureObject,               TEXTURE,     .handle = OUT(1)),
    CREATES(hipTexObjectCreate,                   TEXTURE,     .handle = OUT(1)),
    RELEASES(hipDestroyTextureObject,             TEXTURE,     .handle = ARG(1)),
    RELEASES(hipTexObjectDestroy,                 TEXTURE,     .handle = ARG(1)),
    CREATES(hipCreateSurfaceObject,               SURFACE,     .handle = OUT(1)),
    RELEASES(hipDestroySurfaceObject,             SURFACE,     .handle = ARG(1)),

    CREATES(hipGraphCreate,                       GRAPH,       .handle = OUT(1)),
    CREATES(hipGraphClone,                        GRAPH,       .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    CREATES(hipStreamEndCapture,                  GRAPH,       .handle = OUT(2), .uses = {HANDLE(1, STREAM)}),
    RELEASES(hipGraphDestroy,                     GRAPH,       .handle = ARG(1)),
    CREATES(hipGraphInstantiate,                  GRAPH_EXEC,  .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    CREATES(hipGraphInstantiateWithFlags,         GRAPH_EXEC,  .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    CREATES(hipGraphInstantiateWithParams,        GRAPH_EXEC,  .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    RELEASES(hipGraphExecDestroy,                 GRAPH_EXEC,  .handle = ARG(1)),

    CREATES(hipImportExternalMemory,              EXTERNAL,    .handle = OUT(1)),
    ACQUIRES(hipExternalMemoryGetMappedBuffer,    MEMORY,      .handle = OUT(1), .uses = {HANDLE(2, EXTERNAL)}),
    RELEASES(hipDestroyExternalMemory,            EXTERNAL,    .handle = ARG(1)),
    CREATES(hipImportExternalSemaphore,           SEMAPHORE,   .handle = OUT(1)),
    RELEASES(hipDestroyExternalSemaphore,         SEMAPHORE,   .handle = ARG(1)),
    CREATES(hipGraphicsGLRegisterBuffer,          GRAPHICS,    .handle = OUT(1)),
    CREATES(hipGraphicsGLRegisterImage,           GRAPHICS,    .handle = OUT(1)),
    RELEASES(hipGraphicsUnregisterResource,       GRAPHICS,    .handle = ARG(1)),
};
// clang-format on

const struct api api_hip = {
    .id = API_HIP,
    .name = "hip",
    .title = "HIP",
    .markers = (const char *const[]){"hipInit", "hipMalloc", "hipFree", "hipStreamCreate", NULL},
    .sonames = (const char *const[]){"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                     "libamdhip64.so", NULL},
    .has_variants = true,
    .types = types,
    .type_count = ARRAY_SIZE(types),
    .calls = calls,
    .call_count = ARRAY_SIZE(calls),
    .statuses = hip_statuses,
    .status_count = ARRAY_SIZE(hip_statuses),
};
