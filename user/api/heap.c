/* The malloc family of glibc, tcmalloc and jemalloc. It is probed only in bursts, or with --heap.
 * libstdc++'s new and delete call these; the other two define their own. */
#include "api/api.h"
#include "base/util.h"

// clang-format off
#define ALLOCATES(name, ...) ROW(name, CALL_ALLOCATES, __VA_ARGS__)
#define FREES(name)          ROW(name, CALL_FREES, .uses = {ARG(1)})

/* A return probe would turn std::bad_alloc into std::terminate. */
#define NEW(name)            ALLOCATES(name, .handle = RESULT, .bytes = ARG(1), .flags = CALL_MAY_THROW)

static const struct call calls[] = {
    ALLOCATES(malloc,         .handle = RESULT, .bytes = ARG(1)),
    ALLOCATES(calloc,         .handle = RESULT, .bytes = ARG(1), .times = ARG(2)),
    ALLOCATES(realloc,        .handle = RESULT, .bytes = ARG(2), .uses = {ARG(1)}),
    ALLOCATES(memalign,       .handle = RESULT, .bytes = ARG(2)),
    ALLOCATES(aligned_alloc,  .handle = RESULT, .bytes = ARG(2)),
    ALLOCATES(posix_memalign, .handle = OUT(1), .bytes = ARG(3)),
    ALLOCATES(valloc,         .handle = RESULT, .bytes = ARG(1)),
    ALLOCATES(pvalloc,        .handle = RESULT, .bytes = ARG(1)),
    ALLOCATES(mallocx,        .handle = RESULT, .bytes = ARG(1)),
    ALLOCATES(rallocx,        .handle = RESULT, .bytes = ARG(2), .uses = {ARG(1)}),
    FREES(free), FREES(dallocx), FREES(sdallocx), FREES(free_sized), FREES(free_aligned_sized),

    NEW(_Znwm), NEW(_ZnwmRKSt9nothrow_t), NEW(_ZnwmSt11align_val_t), NEW(_ZnwmSt11align_val_tRKSt9nothrow_t),
    NEW(_Znam), NEW(_ZnamRKSt9nothrow_t), NEW(_ZnamSt11align_val_t), NEW(_ZnamSt11align_val_tRKSt9nothrow_t),
    /* tcmalloc's new jumps to these through its PLT, when its cache is empty. */
    NEW(_ZN8tcmalloc27allocate_full_cpp_throw_oomEm), NEW(_ZN8tcmalloc29allocate_full_cpp_nothrow_oomEm),
    ALLOCATES(_ZN8tcmalloc11ThreadCache21FetchFromCentralCacheEjiPFPvmE, .handle = RESULT, .flags = CALL_MAY_THROW | CALL_ONLY_RETURNS),
    FREES(_ZdlPv), FREES(_ZdlPvm), FREES(_ZdlPvRKSt9nothrow_t), FREES(_ZdlPvSt11align_val_t),
    FREES(_ZdaPv), FREES(_ZdaPvm), FREES(_ZdaPvRKSt9nothrow_t), FREES(_ZdaPvSt11align_val_t),
    FREES(_ZdlPvmSt11align_val_t), FREES(_ZdlPvSt11align_val_tRKSt9nothrow_t),
    FREES(_ZdaPvmSt11align_val_t), FREES(_ZdaPvSt11align_val_tRKSt9nothrow_t),
};
// clang-format on

static const struct handle_type no_types[1];

const struct api api_heap = {
    .id = API_HEAP,
    .name = "heap",
    .title = "malloc",
    .markers = (const char *const[]){NULL},
    .sonames = (const char *const[]){NULL},
    .types = no_types,
    .type_count = ARRAY_SIZE(no_types),
    .calls = calls,
    .call_count = ARRAY_SIZE(calls),
};
