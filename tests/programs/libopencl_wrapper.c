/* For LD_PRELOAD: exports OpenCL's names and forwards them, as profilers do. Each call then passes two
 * probes. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>

#define FORWARD(type, name, parameters, ...)                                                                 \
    type name parameters                                                                                     \
    {                                                                                                        \
        return ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))(__VA_ARGS__);                                  \
    }

// clang-format off
FORWARD(cl_int, clGetPlatformIDs, (cl_uint room, cl_platform_id *out, cl_uint *count), room, out, count)
FORWARD(cl_context, clCreateContext,
        (const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
         void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *error),
        properties, count, devices, notify, data, error)
FORWARD(cl_mem, clCreateBuffer, (cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *error),
        context, flags, size, host, error)
FORWARD(cl_int, clRetainMemObject, (cl_mem mem), mem)
FORWARD(cl_int, clReleaseMemObject, (cl_mem mem), mem)
FORWARD(cl_int, clReleaseContext, (cl_context context), context)
FORWARD(cl_int, clFinish, (cl_command_queue queue), queue)
