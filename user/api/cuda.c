/* The CUDA driver API, which also sees the calls of a statically linked libcudart. A row stands for
 * every _vN and _ptsz variant of its symbol. */
#include "api/api.h"
#include "api/cuda_array.h"
#include "api/cuda_status.h"
#include "base/util.h"

// clang-format off
enum {
    MEMORY = 1, HOST, ASYNC, POOL, REGISTERED, IPC, RANGE, PHYSICAL, MAPPING, CONTEXT, PRIMARY, GREEN, STREAM,
    EVENT, MODULE, LIBRARY, LINKER, ARRAY, MIPMAP, TEXTURE, TEXTURE_REF, SURFACE, GRAPH, GRAPH_EXEC, EXTERNAL,
    SEMAPHORE, GRAPHICS,
};

#define ADDRESS (TYPE_IN_CONTEXT | TYPE_IS_ADDRESS)

/* Pool and virtual memory, libraries and graphs belong to no context, and outlive it. */
static const struct handle_type types[] = {
    [MEMORY]      = {"memory",             "allocation",          "allocations",          "cuMemFree",                    .flags = ADDRESS | TYPE_DEVICE_MEMORY},
    [HOST]        = {"host-memory",        "host allocation",     "host allocations",     "cuMemFreeHost",                .flags = ADDRESS},
    [ASYNC]       = {"async-memory",       "pool allocation",     "pool allocations",     "cuMemFreeAsync",               .flags = TYPE_IS_ADDRESS | TYPE_DEVICE_MEMORY | TYPE_REPLAYABLE, .freed_as = MEMORY},
    [POOL]        = {"memory-pool",        "memory pool",         "memory pools",         "cuMemPoolDestroy",             .flags = 0},
    [REGISTERED]  = {"registered-memory",  "registered range",    "registered ranges",    "cuMemHostUnregister",          .flags = ADDRESS},
    [IPC]         = {"ipc-memory",         "IPC mapping",         "IPC mappings",         "cuIpcCloseMemHandle",          .flags = ADDRESS},
    [RANGE]       = {"address-range",      "address range",       "address ranges",       "cuMemAddressFree",             .flags = TYPE_IS_ADDRESS},
    [PHYSICAL]    = {"physical-memory",    "physical allocation", "physical allocations", "cuMemRelease",                 .flags = TYPE_DEVICE_MEMORY},
    [MAPPING]     = {"mapping",            "mapping",             "mappings",             "cuMemUnmap",                   .flags = TYPE_IS_ADDRESS | TYPE_PINS_PARENT},
    [CONTEXT]     = {"context",            "context",             "contexts",             "cuCtxDestroy",                 .flags = TYPE_IS_CONTEXT},
    [PRIMARY]     = {"primary-context",    "primary context",     "primary contexts",     "cuDevicePrimaryCtxRelease",    .flags = TYPE_IS_CONTEXT | TYPE_ZERO_IS_VALID},
    [GREEN]       = {"green-context",      "green context",       "green contexts",       "cuGreenCtxDestroy",            .flags = 0},
    [STREAM]      = {"stream",             "stream",              "streams",              "cuStreamDestroy",              .flags = TYPE_IN_CONTEXT},
    [EVENT]       = {"event",              "event",               "events",               "cuEventDestroy",               .flags = TYPE_IN_CONTEXT},
    [MODULE]      = {"module",             "module",              "modules",              "cuModuleUnload",               .flags = TYPE_IN_CONTEXT},
    [LIBRARY]     = {"library",            "library",             "libraries",            "cuLibraryUnload",              .flags = 0},
    [LINKER]      = {"link-state",         "link state",          "link states",          "cuLinkDestroy",                .flags = TYPE_IN_CONTEXT},
    [ARRAY]       = {"array",              "array",               "arrays",               "cuArrayDestroy",               .flags = TYPE_IN_CONTEXT | TYPE_DEVICE_MEMORY},
    [MIPMAP]      = {"mipmapped-array",    "mipmapped array",     "mipmapped arrays",     "cuMipmappedArrayDestroy",      .flags = TYPE_IN_CONTEXT | TYPE_DEVICE_MEMORY},
    [TEXTURE]     = {"texture",            "texture object",      "texture objects",      "cuTexObjectDestroy",           .flags = TYPE_IN_CONTEXT},
    [TEXTURE_REF] = {"texture-reference",  "texture reference",   "texture references",   "cuTexRefDestroy",              .flags = TYPE_IN_CONTEXT},
    [SURFACE]     = {"surface",            "surface object",      "surface objects",      "cuSurfObjectDestroy",          .flags = TYPE_IN_CONTEXT},
    [GRAPH]       = {"graph",              "graph",               "graphs",               "cuGraphDestroy",               .flags = 0},
    [GRAPH_EXEC]  = {"graph-exec",         "executable graph",    "executable graphs",    "cuGraphExecDestroy",           .flags = 0},
    [EXTERNAL]    = {"external-memory",    "memory import",       "memory imports",       "cuDestroyExternalMemory",      .flags = TYPE_IN_CONTEXT},
    [SEMAPHORE]   = {"external-semaphore", "semaphore import",    "semaphore imports",    "cuDestroyExternalSemaphore",   .flags = TYPE_IN_CONTEXT},
    [GRAPHICS]    = {"graphics-resource",  "graphics resource",   "graphics resources",   "cuGraphicsUnregisterResource", .flags = TYPE_IN_CONTEXT},
};

static const struct call calls[] = {
    USES(cuInit,                                     .flags = 0),
    USES(cuCtxSynchronize,                           .flags = CALL_WAITS),
    USES(cuStreamSynchronize,                        .flags = CALL_WAITS, .uses = {HANDLE(1, STREAM)}),
    USES(cuEventSynchronize,                         .flags = CALL_WAITS, .uses = {HANDLE(1, EVENT)}),
    USES(cuStreamBeginCapture,                       .flags = CALL_BEGINS_CAPTURE, .uses = {HANDLE(1, STREAM)}),
    USES(cuStreamBeginCaptureToGraph,                .flags = CALL_BEGINS_CAPTURE, .uses = {HANDLE(1, STREAM), HANDLE(2, GRAPH)}),

    CREATES(cuCtxCreate,                             CONTEXT,     .handle = OUT(1)),
    CREATES(cuGLCtxCreate,                           CONTEXT,     .handle = OUT(1)),
    CREATES(cuVDPAUCtxCreate,                        CONTEXT,     .handle = OUT(1)),
    ACQUIRES(cuCtxAttach,                            CONTEXT,     .handle = OUT(1)),
    RELEASES(cuCtxDetach,                            CONTEXT,     .handle = ARG(1)),
    RELEASES(cuCtxDestroy,                           CONTEXT,     .handle = ARG(1)),
    ACQUIRES(cuDevicePrimaryCtxRetain,               PRIMARY,     .handle = ARG32(2), .alias = OUT(1)),
    RELEASES(cuDevicePrimaryCtxRelease,              PRIMARY,     .handle = ARG32(1)),
    ROW(cuDevicePrimaryCtxReset,                     CALL_RESETS, .handle = ARG32(1), .type = PRIMARY),
    USES(cuCtxSetCurrent,                            .flags = CALL_SELECTS_CONTEXT, .handle = ARG(1), .type = CONTEXT),
    USES(cuCtxPushCurrent,                           .flags = CALL_PUSHES_CONTEXT,  .handle = ARG(1), .type = CONTEXT),
    USES(cuCtxPopCurrent,                            .flags = CALL_POPS_CONTEXT),
    CREATES(cuGreenCtxCreate,                        GREEN,       .handle = OUT(1)),
    RELEASES(cuGreenCtxDestroy,                      GREEN,       .handle = ARG(1)),

    CREATES(cuMemAlloc,                              MEMORY,      .handle = OUT(1), .bytes = ARG(2)),
    CREATES(cuMemAllocManaged,                       MEMORY,      .handle = OUT(1), .bytes = ARG(2)),
    CREATES(cuMemAllocPitch,                         MEMORY,      .handle = OUT(1), .bytes = OUT(2), .times = ARG(4)),
    RELEASES(cuMemFree,                              MEMORY,      .handle = ARG(1)),

    CREATES(cuMemAllocHost,                          HOST,        .handle = OUT(1), .bytes = ARG(2)),
    CREATES(cuMemHostAlloc,                          HOST,        .handle = OUT(1), .bytes = ARG(2)),
    RELEASES(cuMemFreeHost,                          HOST,        .handle = ARG(1)),
    ACQUIRES(cuMemHostRegister,                      REGISTERED,  .handle = ARG(1), .bytes = ARG(2)),
    RELEASES(cuMemHostUnregister,                    REGISTERED,  .handle = ARG(1)),
    ACQUIRES(cuIpcOpenMemHandle,                     IPC,         .handle = OUT(1)),
    RELEASES(cuIpcCloseMemHandle,                    IPC,         .handle = ARG(1)),

    CREATES(cuMemAllocAsync,                         ASYNC,       .handle = OUT(1), .bytes = ARG(2), .uses = {HANDLE(3, STREAM)}),
    CREATES(cuMemAllocFromPoolAsync,                 ASYNC,       .handle = OUT(1), .bytes = ARG(2), .uses = {HANDLE(4, STREAM)}, .parent = HANDLE(3, POOL)),
    ACQUIRES(cuMemPoolImportPointer,                 ASYNC,       .handle = OUT(1), .parent = HANDLE(2, POOL)),
    /* Like cuMemFree, it takes device memory from either allocator. */
    RELEASES(cuMemFreeAsync,                         MEMORY,      .handle = ARG(1), .uses = {HANDLE(2, STREAM)}),
    CREATES(cuMemPoolCreate,                         POOL,        .handle = OUT(1)),
    ACQUIRES(cuMemPoolImportFromShareableHandle,     POOL,        .handle = OUT(1)),
    RELEASES(cuMemPoolDestroy,                       POOL,        .handle = ARG(1)),

    CREATES(cuMemAddressReserve,                     RANGE,       .handle = OUT(1), .bytes = ARG(2)),
    RELEASES(cuMemAddressFree,                       RANGE,       .handle = ARG(1)),
    CREATES(cuMemCreate,                             PHYSICAL,    .handle = OUT(1), .bytes = ARG(2)),
    CREATES(cuMulticastCreate,                       PHYSICAL,    .handle = OUT(1)),
    ACQUIRES(cuMemImportFromShareableHandle,         PHYSICAL,    .handle = OUT(1)),
    ACQUIRES(cuMemRetainAllocationHandle,            PHYSICAL,    .handle = OUT(1)),
    RELEASES(cuMemRelease,                           PHYSICAL,    .handle = ARG(1)),
    CREATES(cuMemMap,                                MAPPING,     .handle = ARG(1), .bytes = ARG(2), .parent = HANDLE(4, PHYSICAL)),
    RELEASES(cuMemUnmap,                             MAPPING,     .handle = ARG(1), .bytes = ARG(2)),

    CREATES(cuStreamCreate,                          STREAM,      .handle = OUT(1)),
    CREATES(cuStreamCreateWithPriority,              STREAM,      .handle = OUT(1)),
    CREATES(cuGreenCtxStreamCreate,                  STREAM,      .handle = OUT(1), .parent = HANDLE(2, GREEN)),
    RELEASES(cuStreamDestroy,                        STREAM,      .handle = ARG(1)),
    CREATES(cuEventCreate,                           EVENT,       .handle = OUT(1)),
    CREATES(cuEventCreateFromEGLSync,                EVENT,       .handle = OUT(1)),
    CREATES(cuIpcOpenEventHandle,                    EVENT,       .handle = OUT(1)),
    RELEASES(cuEventDestroy,                         EVENT,       .handle = ARG(1)),

    CREATES(cuModuleLoad,                            MODULE,      .handle = OUT(1)),
    CREATES(cuModuleLoadData,                        MODULE,      .handle = OUT(1)),
    CREATES(cuModuleLoadDataEx,                      MODULE,      .handle = OUT(1)),
    CREATES(cuModuleLoadFatBinary,                   MODULE,      .handle = OUT(1)),
    RELEASES(cuModuleUnload,                         MODULE,      .handle = ARG(1)),
    CREATES(cuLibraryLoadData,                       LIBRARY,     .handle = OUT(1)),
    CREATES(cuLibraryLoadFromFile,                   LIBRARY,     .handle = OUT(1)),
    RELEASES(cuLibraryUnload,                        LIBRARY,     .handle = ARG(1)),
    CREATES(cuLinkCreate,                            LINKER,      .handle = OUT(4)),
    RELEASES(cuLinkDestroy,                          LINKER,      .handle = ARG(1)),

    CREATES(cuArrayCreate,                           ARRAY,       .handle = OUT(1), SIZE_2D(2)),
    CREATES(cuArray3DCreate,                         ARRAY,       .handle = OUT(1), SIZE_3D(2)),
    RELEASES(cuArrayDestroy,                         ARRAY,       .handle = ARG(1)),
    CREATES(cuMipmappedArrayCreate,                  MIPMAP,      .handle = OUT(1), SIZE_3D(2)),
    RELEASES(cuMipmappedArrayDestroy,                MIPMAP,      .handle = ARG(1)),

    /* These objects are plain numbers, which nothing keeps unique across contexts. */
    ACQUIRES(cuTexObjectCreate,                      TEXTURE,     .handle = OUT(1)),
    RELEASES(cuTexObjectDestroy,                     TEXTURE,     .handle = ARG(1)),
    ACQUIRES(cuSurfObjectCreate,                     SURFACE,     .handle = OUT(1)),
    RELEASES(cuSurfObjectDestroy,                    SURFACE,     .handle = ARG(1)),

    CREATES(cuTexRefCreate,                          TEXTURE_REF, .handle = OUT(1)),
    RELEASES(cuTexRefDestroy,                        TEXTURE_REF, .handle = ARG(1)),

    CREATES(cuGraphCreate,                           GRAPH,       .handle = OUT(1)),
    CREATES(cuGraphClone,                            GRAPH,       .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    CREATES(cuStreamEndCapture,                      GRAPH,       .handle = OUT(2), .uses = {HANDLE(1, STREAM)}),
    RELEASES(cuGraphDestroy,                         GRAPH,       .handle = ARG(1)),
    CREATES(cuGraphInstantiate,                      GRAPH_EXEC,  .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    CREATES(cuGraphInstantiateWithFlags,             GRAPH_EXEC,  .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    CREATES(cuGraphInstantiateWithParams,            GRAPH_EXEC,  .handle = OUT(1), .uses = {HANDLE(2, GRAPH)}),
    RELEASES(cuGraphExecDestroy,                     GRAPH_EXEC,  .handle = ARG(1)),

    CREATES(cuImportExternalMemory,                  EXTERNAL,    .handle = OUT(1)),
    ACQUIRES(cuExternalMemoryGetMappedBuffer,        MEMORY,      .handle = OUT(1), .uses = {HANDLE(2, EXTERNAL)}),
    CREATES(cuExternalMemoryGetMappedMipmappedArray, MIPMAP,      .handle = OUT(1), .uses = {HANDLE(2, EXTERNAL)}),
    RELEASES(cuDestroyExternalMemory,                EXTERNAL,    .handle = ARG(1)),
    CREATES(cuImportExternalSemaphore,               SEMAPHORE,   .handle = OUT(1)),
    RELEASES(cuDestroyExternalSemaphore,             SEMAPHORE,   .handle = ARG(1)),
    CREATES(cuGraphicsGLRegisterBuffer,              GRAPHICS,    .handle = OUT(1)),
    CREATES(cuGraphicsGLRegisterImage,               GRAPHICS,    .handle = OUT(1)),
    CREATES(cuGraphicsEGLRegisterImage,              GRAPHICS,    .handle = OUT(1)),
    CREATES(cuGraphicsVDPAURegisterOutputSurface,    GRAPHICS,    .handle = OUT(1)),
    CREATES(cuGraphicsVDPAURegisterVideoSurface,     GRAPHICS,    .handle = OUT(1)),
    RELEASES(cuGraphicsUnregisterResource,           GRAPHICS,    .handle = ARG(1)),
};
// clang-format on

const struct api api_cuda = {
    .id = API_CUDA,
    .name = "cuda",
    .title = "CUDA",
    .markers = (const char *const[]){"cuInit", "cuMemAlloc_v2", "cuMemFree_v2", NULL},
    .sonames = (const char *const[]){"libcuda.so.1", "libcuda.so", NULL},
    .has_variants = true,
    .types = types,
    .type_count = ARRAY_SIZE(types),
    .calls = calls,
    .call_count = ARRAY_SIZE(calls),
    .statuses = cuda_statuses,
    .status_count = ARRAY_SIZE(cuda_statuses),
};
