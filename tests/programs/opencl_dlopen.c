/* Loads the OpenCL loader that its argument names, as a Python wheel does, and leaks 5 buffers. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>

#include "scenario.h"

#define CALL(name) ((__typeof__(&(name)))dlsym(loader, #name))

static void *loader;

static void leak_buffers(void)
{
    cl_platform_id platform;
    cl_device_id device;
    OK(CALL(clGetPlatformIDs)(1, &platform, NULL));
    OK(CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = CALL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    REPEAT(5)
        MUST(CALL(clCreateBuffer)(context, CL_MEM_READ_WRITE, KIB, NULL, NULL)); // @through-dlsym
    OK(CALL(clReleaseContext)(context));
}

SCENARIO(at_once)
{
    MUST(loader = dlopen(arguments[0], RTLD_NOW));
    leak_buffers();
}

SCENARIO(when_told)
{
    MUST(loader = dlopen(arguments[0], RTLD_NOW));
    checkpoint("ready");
    leak_buffers();
}
