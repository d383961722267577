/* A stand-in for libcuda.so.1 with one device. It keeps the books of handles and contexts, and computes
 * nothing. CUDA_STAND_IN_DELAY_MS makes cuMemAlloc slow, so that many threads can be inside it at once. */
#include "cuda.h"

#include <dlfcn.h>

#include "common.h"

enum kind { UNUSED, CONTEXT, MEMORY, HOST_MEMORY, PHYSICAL, RANGE, STREAM, EVENT, MODULE, ARRAY, GRAPH };

/* Pool memory, virtual memory and graphs belong to no context, and outlive it. */
enum owner { NOBODY, CURRENT_CONTEXT };

struct object {
    enum kind kind;
    bool mapped;
    cu_handle context;
    size_t device_bytes;
};

enum { SLOTS = 4096, SLOT_SHIFT = 30, PRIMARY_SLOT = 0 };
#define FIRST_HANDLE (0x7000UL << 32)
#define PRIMARY FIRST_HANDLE

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct object objects[SLOTS];
static size_t device_bytes;
static int primary_references;
static bool initialized;
static __thread cu_handle current;

static void unlock(int *unused)
{
    pthread_mutex_unlock(&lock);
}

#define LOCK_UNTIL_RETURN __attribute__((cleanup(unlock), unused)) int locked = pthread_mutex_lock(&lock)

static struct object *find(cu_handle handle, enum kind kind)
{
    cu_handle slot = (handle - FIRST_HANDLE) >> SLOT_SHIFT;
    return slot < SLOTS && objects[slot].kind == kind ? &objects[slot] : NULL;
}

static void drop(struct object *object)
{
    device_bytes -= object->device_bytes;
    *object = (struct object){UNUSED};
}

static void empty_context(cu_handle context)
{
    for (int slot = 0; slot < SLOTS; slot++) {
        if (objects[slot].context == context)
            drop(&objects[slot]);
    }
}

/* Takes the lowest free slot, so that values recur as the driver's do. */
static int create(cu_handle *out, enum kind kind, enum owner owner, size_t bytes)
{
    LOCK_UNTIL_RETURN;
    if (!initialized)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (owner == CURRENT_CONTEXT && !find(current, CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    cu_handle slot = PRIMARY_SLOT + 1;
    while (slot < SLOTS && objects[slot].kind != UNUSED)
        slot++;
    if (slot == SLOTS || bytes > CUDA_STAND_IN_MEMORY - device_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    objects[slot] = (struct object){kind, false, owner == CURRENT_CONTEXT ? current : 0, bytes};
    device_bytes += bytes;
    *out = FIRST_HANDLE + (slot << SLOT_SHIFT);
    return CUDA_SUCCESS;
}

static int destroy(cu_handle handle, enum kind kind)
{
    LOCK_UNTIL_RETURN;
    struct object *object = find(handle, kind);
    if (!object)
        return CUDA_ERROR_INVALID_VALUE;
    if (kind == CONTEXT)
        empty_context(handle);
    drop(object);
    return CUDA_SUCCESS;
}

static int set_mapped(cu_handle range, bool mapped)
{
    LOCK_UNTIL_RETURN;
    struct object *object = find(range, RANGE);
    if (!object || object->mapped == mapped)
        return CUDA_ERROR_INVALID_VALUE;
    object->mapped = mapped;
    return CUDA_SUCCESS;
}

int cuInit(unsigned flags)
{
    LOCK_UNTIL_RETURN;
    initialized = true;
    return CUDA_SUCCESS;
}

int cuDriverGetVersion(int *version)
{
    *version = 12000;
    return CUDA_SUCCESS;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = 0;
    return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Gives the newest variant of a name, or with flag 2 the one for a per-thread default stream. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found)
{
    const char *suffixes[] = {flags == 2 ? "_ptsz" : "_v2", "_v2", ""};
    *function = NULL;
    for (int i = 0; i < 3 && !*function; i++) {
        char symbol[128];
        snprintf(symbol, sizeof(symbol), "%s%s", name, suffixes[i]);
        *function = dlsym(RTLD_DEFAULT, symbol);
    }
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

int cuCtxCreate_v2(cu_handle *context, unsigned flags, int device)
{
    int result = create(context, CONTEXT, NOBODY, 0);
    if (result == CUDA_SUCCESS)
        current = *context;
    return result;
}

int cuCtxSetCurrent(cu_handle context)
{
    current = context;
    return CUDA_SUCCESS;
}

int cuDevicePrimaryCtxRetain(cu_handle *context, int device)
{
    LOCK_UNTIL_RETURN;
    primary_references++;
    objects[PRIMARY_SLOT].kind = CONTEXT;
    *context = PRIMARY;
    return CUDA_SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    LOCK_UNTIL_RETURN;
    if (primary_references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary_references == 0) {
        empty_context(PRIMARY);
        drop(&objects[PRIMARY_SLOT]);
    }
    return CUDA_SUCCESS;
}

/* A reset frees what the context holds, and leaves its references to be released. */
int cuDevicePrimaryCtxReset_v2(int device)
{
    LOCK_UNTIL_RETURN;
    empty_context(PRIMARY);
    return CUDA_SUCCESS;
}

int cuMemAlloc_v2(cu_handle *memory, size_t bytes)
{
    const char *delay = getenv("CUDA_STAND_IN_DELAY_MS");
    if (delay)
        nap_ms(atol(delay));
    return bytes ? create(memory, MEMORY, CURRENT_CONTEXT, bytes) : CUDA_ERROR_INVALID_VALUE;
}

/* SITE keeps the compiler from making one variant call its twin. */
#define EXPORT(name, parameters, result)                                                                     \
    SITE int name parameters                                                                                 \
    {                                                                                                        \
        return (result);                                                                                     \
    }

// clang-format off
EXPORT(cuCtxDestroy_v2,      (cu_handle h), h == PRIMARY ? CUDA_ERROR_INVALID_CONTEXT : destroy(h, CONTEXT))
EXPORT(cuMemAllocManaged,    (cu_handle *h, size_t n, unsigned flags), create(h, MEMORY, CURRENT_CONTEXT, n))
EXPORT(cuMemFree_v2,         (cu_handle h), h ? destroy(h, MEMORY) : CUDA_SUCCESS)
EXPORT(cuMemAllocHost_v2,    (cu_handle *h, size_t n), create(h, HOST_MEMORY, CURRENT_CONTEXT, 0))
EXPORT(cuMemFreeHost,        (cu_handle h), destroy(h, HOST_MEMORY))
EXPORT(cuMemAllocAsync,      (cu_handle *h, size_t n, cu_handle stream), create(h, MEMORY, NOBODY, n))
EXPORT(cuMemAllocAsync_ptsz, (cu_handle *h, size_t n, cu_handle stream), create(h, MEMORY, NOBODY, n))
EXPORT(cuMemFreeAsync,       (cu_handle h, cu_handle stream), destroy(h, MEMORY))
EXPORT(cuMemFreeAsync_ptsz,  (cu_handle h, cu_handle stream), destroy(h, MEMORY))
EXPORT(cuMemCreate,          (cu_handle *h, size_t n, const void *properties, uint64_t flags),
                             create(h, PHYSICAL, NOBODY, n))
EXPORT(cuMemRelease,         (cu_handle h), destroy(h, PHYSICAL))
EXPORT(cuMemAddressReserve,  (cu_handle *h, size_t n, size_t alignment, cu_handle hint, uint64_t flags),
                             create(h, RANGE, NOBODY, 0))
EXPORT(cuMemAddressFree,     (cu_handle h, size_t n), destroy(h, RANGE))
EXPORT(cuMemMap,             (cu_handle h, size_t n, size_t offset, cu_handle physical, uint64_t flags),
                             set_mapped(h, true))
EXPORT(cuMemUnmap,           (cu_handle h, size_t n), set_mapped(h, false))
EXPORT(cuStreamCreate,       (cu_handle *h, unsigned flags), create(h, STREAM, CURRENT_CONTEXT, 0))
EXPORT(cuStreamDestroy_v2,   (cu_handle h), destroy(h, STREAM))
EXPORT(cuEventCreate,        (cu_handle *h, unsigned flags), create(h, EVENT, CURRENT_CONTEXT, 0))
EXPORT(cuEventDestroy_v2,    (cu_handle h), destroy(h, EVENT))
EXPORT(cuModuleLoadData,     (cu_handle *h, const void *image), create(h, MODULE, CURRENT_CONTEXT, 0))
EXPORT(cuModuleUnload,       (cu_handle h), destroy(h, MODULE))
EXPORT(cuArrayCreate_v2,     (cu_handle *h, const void *descriptor), create(h, ARRAY, CURRENT_CONTEXT, 0))
EXPORT(cuArrayDestroy,       (cu_handle h), destroy(h, ARRAY))
EXPORT(cuGraphCreate,        (cu_handle *h, unsigned flags), create(h, GRAPH, NOBODY, 0))
EXPORT(cuGraphDestroy,       (cu_handle h), destroy(h, GRAPH))
