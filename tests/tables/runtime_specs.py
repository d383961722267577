"""What the checks must know of each runtime beyond its headers, and the calls left out on purpose."""

import re
from dataclasses import dataclass, field


@dataclass
class Spec:
    api: str
    prefix: str
    headers: str
    status_type: str
    statuses: str  # matches the constants that are status codes
    lifecycle: str  # matches the names of calls that may begin or end a handle's life
    releases: str  # matches those among them that end one
    c_types: dict  # a handle type's spellings in C
    by_symbol: dict = field(default_factory=dict)  # tells apart handle types that share a C type
    excluded: dict = field(default_factory=dict)  # pattern: why such calls have no row
    flags: tuple = ()

    def exclusion(self, symbol):
        return next((pattern for pattern in self.excluded if re.search(pattern, symbol)), None)


def include(*names):
    return "".join(f"#include <{name}>\n" for name in names)


OPENCL = Spec(
    api="opencl",
    prefix="cl",
    headers=include("CL/cl.h", "CL/cl_gl.h", "CL/cl_egl.h", "CL/cl_ext.h"),
    flags=("-DCL_TARGET_OPENCL_VERSION=300",),
    status_type="cl_int",
    statuses=r"CL_SUCCESS 0|CL_(?!FLT_|DBL_|HALF_|BUILD_(NONE|ERROR|IN_PROGRESS))\w+ -\d+",
    lifecycle=r"Create|Clone|Link|Retain|clRelease|Alloc|Free|Enqueue|GetExtensionFunction",
    releases=r"clRelease|Free",
    c_types={
        "context": "cl_context",
        "queue": "cl_command_queue",
        "mem": "cl_mem",
        "sampler": "cl_sampler",
        "program": "cl_program",
        "kernel": "cl_kernel",
        "event": "cl_event",
        "device": "cl_device_id",
        "svm": "void*",
    },
    excluded={
        r"^clGetDeviceIDs$": "root devices are not counted",
        r"(INTEL|ARM|IMG|QCOM|APPLE)$|(Semaphore|Command|ExternalMem|WithIL)\w*KHR$|MigrateMemObjectEXT": (
            "loaders do not export it: it comes only through clGetExtensionFunctionAddress"
        ),
    },
)

HSA = Spec(
    api="hsa",
    prefix="hsa_",
    headers=include(
        "hsa/hsa.h", "hsa/hsa_ext_amd.h", "hsa/hsa_ext_image.h", "hsa/hsa_ext_finalize.h", "undeclared_hsa.h"
    ),
    status_type="hsa_status_t",
    statuses=r"HSA_(EXT_)?STATUS_\w+",
    lifecycle=r"_(init|shut_down|create|destroy|allocate|free|(un)?lock|(un)?map|attach|detach|(de)?register"
    r"|reserve|retain|release|acquire|deserialize|finalize|import|export|close)(_|$)",
    releases=r"destroy|free|unlock|unmap|detach|deregister|release",
    c_types={
        "signal": "hsa_signal_t",
        "signal-group": "hsa_signal_group_t",
        "queue": "hsa_queue_t*",
        "physical-memory": "hsa_amd_vmem_alloc_handle_t",
        "executable": "hsa_executable_t",
        "code-object-reader": "hsa_code_object_reader_t",
        "code-object": "hsa_code_object_t",
        "program": "hsa_ext_program_t",
        "image": "hsa_ext_image_t",
        "sampler": "hsa_ext_sampler_t",
        "pc-sampling": "hsa_ven_amd_pcs_t",
    },
    by_symbol={
        r"register": ("registered-memory", "void*"),
        r"memory_(un)?lock": ("locked-memory", "void*"),
        r"ipc_memory": ("ipc-memory", "void*"),
        r"interop": ("interop-memory", "void*"),
        r"vmem_address": ("address-range", "void*"),
        r"vmem_(un)?map": ("mapping", "void*"),
        r"allocate|free": ("memory", "void*"),
    },
    excluded={
        r"_(load|store|cas|exchange|add|subtract|and|or|xor)_\w*(acquire|release|relaxed)|_wait_any": (
            "an atomic operation, or a wait on several signals"
        ),
        r"hsa_amd_ipc_(memory|signal)_create": "fills in a token that is never destroyed",
        r"dmabuf$|vmem_export": "a file descriptor, which close() also ends",
        r"register_(system_event_handler|deallocation_callback)": "a callback, which is no handle",
        r"hsa_amd_spm_(acquire|release)": "a lock on an agent, which is no handle",
        r"hsa_ext_image_(import|export)": "copies pixels",
    },
)

CUDA_LIFECYCLE = (
    r"Create|Destroy|[Aa]lloc|Free|Retain|Release|Load(?!ing|ed)|Unload|Register|Unregister|Open|Close|Import"
    r"|Mem(Map|Unmap)|GetMapped|Reserve|Reset|Clone|Instantiate|EndCapture|Ctx(Attach|Detach)|Init"
)
CUDA_RELEASES = r"Destroy|Free|Release|Unload|Unregister|Close|Unmap|Detach"
CUDA_EXCLUDED = {
    r"^(?!\w*ExternalMemoryGetMapped|hipGetDeviceCount)\w*Get(?=[A-Z])": "the caller does not own the result",
    r"Node": "a graph's nodes end with it, and its memory nodes act only when it is launched",
    r"UserObject": "one call adds or drops any number of references, and graphs take them over",
    r"MemMapArrayAsync|Graphics(Map|Unmap)Resources": "maps or unmaps within handles that live on",
    r"Callback|AsyncNotification": "a callback, which is no handle",
    r"hipCtxPopCurrent": "selects a context, and HIP's free nothing",
}


def cuda_by_symbol(device, host):
    return {
        r"Host(Register|Unregister)": ("registered-memory", host),
        r"Host": ("host-memory", host),
        r"Ipc\w*MemHandle": ("ipc-memory", device),
        r"MemAddress": ("address-range", device),
        r"Mem(Map|Unmap)": ("mapping", device),
        r"[Aa]lloc\w*Async|PoolImportPointer": ("async-memory", device),
        r"PrimaryCtx": ("primary-context", "CUdevice hipDevice_t"),
        r"Malloc3D$": ("memory", "hipPitchedPtr"),  # which starts with the pointer
        r"[Aa]lloc(?!\w*(Array|Handle))|Free(?!\w*Array)|GetMappedBuffer": ("memory", device),
    }


HIP = Spec(
    api="hip",
    prefix="hip",
    headers=include("hip/hip_runtime_api.h", "undeclared_hip.h"),
    flags=("-D__HIP_PLATFORM_AMD__",),
    status_type="hipError_t",
    statuses=r"hipSuccess|hipError(?!Tbd)[A-Z]\w+",
    lifecycle=CUDA_LIFECYCLE,
    releases=CUDA_RELEASES,
    c_types={
        "memory-pool": "hipMemPool_t",
        "physical-memory": "hipMemGenericAllocationHandle_t",
        "context": "hipCtx_t",
        "stream": "hipStream_t",
        "event": "hipEvent_t",
        "module": "hipModule_t",
        "array": "hipArray* hipArray_t",
        "mipmapped-array": "hipMipmappedArray_t",
        "texture": "hipTextureObject_t",
        "surface": "hipSurfaceObject_t",
        "graph": "hipGraph_t",
        "graph-exec": "hipGraphExec_t",
        "external-memory": "hipExternalMemory_t",
        "external-semaphore": "hipExternalSemaphore_t",
        "graphics-resource": "hipGraphicsResource* hipGraphicsResource_t",
    },
    by_symbol=cuda_by_symbol("void* hipDeviceptr_t", "void*"),
    excluded={
        **CUDA_EXCLUDED,
        r"hipCreateChannelDesc": "returns a plain struct",
        r"hipDevicePrimaryCtxReset": "does nothing in AMD's runtime",
        r"^hiprtc": "the run-time compiler is another API",
    },
)

# The interop headers need the graphics APIs' type names, and never their layout.
GRAPHICS_TYPES = """
typedef unsigned GLuint, GLenum, VdpDevice, VdpVideoSurface, VdpOutputSurface;
typedef int EGLint;
typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR, VdpGetProcAddress(void);
"""

CUDA = Spec(
    api="cuda",
    prefix="cu",
    headers=GRAPHICS_TYPES + include("cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h"),
    flags=("-D__CUDA_API_VERSION_INTERNAL",),  # declares every _vN and _ptsz variant
    status_type="CUresult",
    statuses=r"CUDA_(SUCCESS|ERROR_\w+)",
    lifecycle=CUDA_LIFECYCLE,
    releases=CUDA_RELEASES,
    c_types={
        "memory-pool": "CUmemoryPool",
        "physical-memory": "CUmemGenericAllocationHandle",
        "context": "CUcontext",
        "green-context": "CUgreenCtx",
        "stream": "CUstream",
        "event": "CUevent",
        "module": "CUmodule",
        "library": "CUlibrary",
        "link-state": "CUlinkState",
        "array": "CUarray",
        "mipmapped-array": "CUmipmappedArray",
        "texture": "CUtexObject",
        "texture-reference": "CUtexref",
        "surface": "CUsurfObject",
        "graph": "CUgraph",
        "graph-exec": "CUgraphExec",
        "external-memory": "CUexternalMemory",
        "external-semaphore": "CUexternalSemaphore",
        "graphics-resource": "CUgraphicsResource",
    },
    by_symbol=cuda_by_symbol("CUdeviceptr", "void*"),
    excluded={
        **CUDA_EXCLUDED,
        r"cuCtxFromGreenCtx": "another name for the green context",
        r"cuCtxResetPersistingL2Cache|cuFuncLoad|cuGLInit|cuProfilerInitialize": "changes no handle",
        r"ConditionalHandleCreate": "ends with its graph",
        r"cuGL(Register|Unregister)BufferObject|cuEGLStream": "the handle belongs to the graphics API",
        r"^cudbg": "the debugger's interface",
    },
)

# The first versions of these take 32-bit sizes and addresses. Programs have been compiled to their
# _v2 since CUDA 3.2, so the rows describe that.
CUDA_32_BIT = {
    "cuMemAlloc",
    "cuMemAllocPitch",
    "cuMemAllocHost",
    "cuMemFree",
    "cuArrayCreate",
    "cuArray3DCreate",
}
