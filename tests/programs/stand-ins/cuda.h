/* The part of the CUDA driver API that the stand-in has, under the names that libcuda.so.1 exports.
 * Every handle is 64 bits wide, so one type serves for all. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t cu_handle;

enum cu_result {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_NOT_FOUND = 500,
};

#define CUDA_STAND_IN_MEMORY (1UL << 30)

int cuInit(unsigned flags);
int cuDriverGetVersion(int *version);
int cuDeviceGet(int *device, int ordinal);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found);

int cuCtxCreate_v2(cu_handle *context, unsigned flags, int device);
int cuCtxDestroy_v2(cu_handle context);
int cuCtxSetCurrent(cu_handle context);
int cuDevicePrimaryCtxRetain(cu_handle *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);

int cuMemAlloc_v2(cu_handle *memory, size_t bytes);
int cuMemAllocManaged(cu_handle *memory, size_t bytes, unsigned flags);
int cuMemFree_v2(cu_handle memory);
int cuMemAllocHost_v2(cu_handle *memory, size_t bytes);
int cuMemFreeHost(cu_handle memory);
int cuMemAllocAsync(cu_handle *memory, size_t bytes, cu_handle stream);
int cuMemAllocAsync_ptsz(cu_handle *memory, size_t bytes, cu_handle stream);
int cuMemFreeAsync(cu_handle memory, cu_handle stream);
int cuMemFreeAsync_ptsz(cu_handle memory, cu_handle stream);

int cuMemCreate(cu_handle *physical, size_t bytes, const void *properties, uint64_t flags);
int cuMemRelease(cu_handle physical);
int cuMemAddressReserve(cu_handle *range, size_t bytes, size_t alignment, cu_handle hint, uint64_t flags);
int cuMemAddressFree(cu_handle range, size_t bytes);
int cuMemMap(cu_handle range, size_t bytes, size_t offset, cu_handle physical, uint64_t flags);
int cuMemUnmap(cu_handle range, size_t bytes);

int cuStreamCreate(cu_handle *stream, unsigned flags);
int cuStreamDestroy_v2(cu_handle stream);
int cuEventCreate(cu_handle *event, unsigned flags);
int cuEventDestroy_v2(cu_handle event);
int cuModuleLoadData(cu_handle *module, const void *image);
int cuModuleUnload(cu_handle module);
int cuArrayCreate_v2(cu_handle *array, const void *descriptor);
int cuArrayDestroy(cu_handle array);
int cuGraphCreate(cu_handle *graph, unsigned flags);
int cuGraphDestroy(cu_handle graph);

#ifdef __cplusplus
}
#endif
