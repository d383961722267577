/* Exports of ROCm 6 that Debian's header lacks or declares for C++ alone. conda-forge packages no
 * HIP header of that age. */
#pragma once

hipError_t hipCreateSurfaceObject(hipSurfaceObject_t *surface, const hipResourceDesc *resource);
hipError_t hipDestroySurfaceObject(hipSurfaceObject_t surface);
hipError_t hipGraphInstantiateWithParams(hipGraphExec_t *exec, hipGraph_t graph, void *parameters);
