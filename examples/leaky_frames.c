/* Renders 100 frames with OpenCL, and has two common faults. `make demo` traces it. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { FRAME_BYTES = 640 * 480 * 4 };

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with OpenCL error %d\n", what, status);
        exit(1);
    }
}

static void *print_banner(void *unused)
{
    puts("rendering 100 frames");
    return unused;
}

/* Fault: nobody joins or detaches this thread. */
static void start_banner(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, print_banner, NULL);
}

/* Fault: the event is never released, and it keeps the queue and the context alive. */
static void render_frame(cl_command_queue queue, cl_mem frame, cl_uint colour)
{
    cl_event done;
    cl_int status =
        clEnqueueFillBuffer(queue, frame, &colour, sizeof(colour), 0, FRAME_BYTES, 0, NULL, &done);
    check(status, "filling the frame");
    check(clWaitForEvents(1, &done), "waiting for the frame");
}

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;

    start_banner();
    check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "creating a context");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status, "creating a queue");
    cl_mem frame = clCreateBuffer(context, CL_MEM_WRITE_ONLY, FRAME_BYTES, NULL, &status);
    check(status, "creating the frame");

    for (cl_uint colour = 0; colour < 100; colour++)
        render_frame(queue, frame, colour);

    clReleaseMemObject(frame);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
