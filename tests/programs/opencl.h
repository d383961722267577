/* One context and one queue on the first OpenCL device. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "common.h"

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

SITE static void open_queue(void)
{
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    MUST(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    MUST(queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL));
}

/* Whatever is still live after this pins a released context, which makes its leak a warning. */
SITE static void close_queue(void)
{
    OK(clFinish(queue));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
}

SITE static cl_mem new_buffer(size_t bytes)
{
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL); // @new-buffer
    MUST(buffer);
    return buffer;
}

SITE static cl_mem new_slice(cl_mem whole, size_t bytes)
{
    cl_buffer_region region = {0, bytes};
    cl_mem slice = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    MUST(slice);
    return slice;
}

SITE static cl_program new_program(const char *source)
{
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    MUST(program);
    return program;
}
