// An OpenCL context that a destructor releases.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "common.h"

SITE static cl_context new_context()
{
    cl_platform_id platform;
    cl_device_id device;
    OK(clGetPlatformIDs(1, &platform, nullptr));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr); // @held-context
    MUST(context);
    return context;
}

namespace
{
struct HeldContext {
    cl_context context = nullptr;

    SITE void release()
    {
        if (context)
            OK(clReleaseContext(context)); // @held-release
        context = nullptr;
    }

    ~HeldContext()
    {
        release();
    }
};
} // namespace
