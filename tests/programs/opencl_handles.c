/* Each way in which OpenCL hands out a handle. A scenario is correct, unless its argument is "leak". */
// build: -lOpenCL
#include "opencl.h"
#include "scenario.h"

static bool leaks(void)
{
    return arguments[0] && strcmp(arguments[0], "leak") == 0;
}

#define RELEASE(call) OK(leaks() ? CL_SUCCESS : (call))

SCENARIO(buffers)
{
    open_queue();
    REPEAT(30) {
        OK(clReleaseMemObject(new_buffer(KIB)));
        cl_mem buffer = new_buffer(4 * KIB); // @buffers
        RELEASE(clReleaseMemObject(buffer));
    }
    close_queue();
}

SCENARIO(retains)
{
    open_queue();
    REPEAT(5) {
        cl_mem buffer = new_buffer(MIB);
        OK(clRetainMemObject(buffer));
        OK(clReleaseMemObject(buffer));
        OK(clRetainMemObject(buffer)); // @unmatched-retain
        OK(clReleaseMemObject(buffer));
        RELEASE(clReleaseMemObject(buffer));
    }
    close_queue();
}

/* The event is argument 4, 9 and 14: in a register, and near and far on the stack. */
SCENARIO(events)
{
    const size_t at[3] = {0, 0, 0}, area[3] = {8, 2, 1};
    char host[64];
    cl_event done[3];
    open_queue();
    cl_mem mem = new_buffer(sizeof(host));
    OK(clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, 8, host, 0, NULL, NULL));
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &done[0])); // @marker
    OK(clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, 8, host, 1, done, &done[1])); // @read
    OK(clEnqueueReadBufferRect(queue, mem, 1, at, at, area, 0, 0, 0, 0, host, 2, done, &done[2])); // @rect
    for (int i = 0; i < 3; i++)
        RELEASE(clReleaseEvent(done[i]));
    OK(clReleaseMemObject(mem));
    close_queue();
}

static cl_mem new_image(cl_channel_order order, cl_channel_type type, cl_image_desc shape)
{
    cl_image_format format = {order, type};
    cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
    MUST(image);
    return image;
}

static const cl_image_desc flat = {
    .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 64, .image_height = 32};

/* The Map calls return a pointer, and their event is not the last argument. */
SCENARIO(maps)
{
    const size_t at[3] = {0, 0, 0}, area[3] = {4, 4, 1};
    size_t pitch;
    cl_event mapped[2];
    open_queue();
    cl_mem buffer = new_buffer(KIB), image = new_image(CL_RGBA, CL_UNORM_INT8, flat);
    void *bytes = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, KIB, 0, NULL, &mapped[0], NULL);
    void *pixels = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, at, area, &pitch, NULL, 0, NULL,
                                     &mapped[1], NULL);
    OK(clEnqueueUnmapMemObject(queue, buffer, bytes, 0, NULL, NULL));
    OK(clEnqueueUnmapMemObject(queue, image, pixels, 0, NULL, NULL));
    RELEASE(clReleaseEvent(mapped[0]));
    RELEASE(clReleaseEvent(mapped[1]));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseMemObject(image));
    close_queue();
}

SCENARIO(images)
{
    cl_image_desc cube = {
        .image_type = CL_MEM_OBJECT_IMAGE3D, .image_width = 16, .image_height = 8, .image_depth = 4};
    open_queue();
    cl_mem bytes = new_image(CL_RGBA, CL_UNORM_INT8, flat), floats = new_image(CL_RGBA, CL_FLOAT, cube);
    RELEASE(clReleaseMemObject(bytes));
    RELEASE(clReleaseMemObject(floats));
    close_queue();
}

SCENARIO(samplers)
{
    const cl_sampler_properties properties[] = {CL_SAMPLER_NORMALIZED_COORDS, CL_TRUE, 0};
    open_queue();
    cl_sampler sampler = clCreateSamplerWithProperties(context, properties, NULL);
    MUST(sampler);
    RELEASE(clReleaseSampler(sampler));
    close_queue();
}

SCENARIO(svm)
{
    open_queue();
    REPEAT(12) {
        void *scratch = clSVMAlloc(context, CL_MEM_READ_WRITE, KIB, 0);
        void *kept = clSVMAlloc(context, CL_MEM_READ_WRITE, 8 * KIB, 0);
        MUST(scratch && kept);
        clSVMFree(context, scratch);
        if (!leaks())
            clSVMFree(context, kept);
    }
    clSVMFree(context, NULL);
    close_queue();
}

SCENARIO(svm_freed_by_the_queue)
{
    void *blocks[3];
    open_queue();
    for (int i = 0; i < 3; i++)
        MUST(blocks[i] = clSVMAlloc(context, CL_MEM_READ_WRITE, KIB, 0));
    OK(clEnqueueSVMFree(queue, 3, blocks, NULL, NULL, 0, NULL, NULL));
    close_queue();
}

/* Seven kernels. The arrays have spare room, which holds what only looks like a handle. */
SCENARIO(kernels)
{
    cl_kernel counted[8], uncounted[8];
    cl_uint count;
    open_queue();
    cl_program program = new_program("kernel void a() {} kernel void b() {} kernel void c() {}");
    OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    for (int i = 0; i < 8; i++)
        counted[i] = uncounted[i] = (cl_kernel)&counted[i];
    OK(clCreateKernelsInProgram(program, 0, NULL, &count));
    OK(clCreateKernelsInProgram(program, 8, counted, &count));
    OK(clCreateKernelsInProgram(program, 8, uncounted, NULL));
    cl_kernel clone = clCloneKernel(counted[0], NULL);
    RELEASE(clReleaseKernel(clone));
    for (cl_uint i = 0; i < count; i++) {
        RELEASE(clReleaseKernel(counted[i]));
        RELEASE(clReleaseKernel(uncounted[i]));
    }
    OK(clReleaseProgram(program));
    close_queue();
}

SCENARIO(sub_devices)
{
    const cl_device_partition_property halves[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    cl_device_id parts[2];
    open_queue();
    OK(clCreateSubDevices(device, halves, 2, parts, NULL));
    OK(clReleaseDevice(parts[0]));
    RELEASE(clReleaseDevice(parts[1]));
    REPEAT(3)
        OK(clReleaseDevice(device)); /* a root device is not counted */
    close_queue();
}

SCENARIO(sub_buffers)
{
    open_queue();
    cl_mem whole = new_buffer(MIB), slice = new_slice(whole, KIB); // @slice
    OK(clReleaseMemObject(whole));
    close_queue();
    RELEASE(clReleaseMemObject(slice));
}

/* The program gives up its context, and gets it back from a buffer. */
SCENARIO(revival)
{
    open_queue();
    cl_mem survivor = new_buffer(KIB);
    close_queue();
    OK(clGetMemObjectInfo(survivor, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL));
    OK(clRetainContext(context)); // @revived
    OK(clReleaseMemObject(survivor));
    OK(clReleaseMemObject(new_buffer(KIB)));
    RELEASE(clReleaseContext(context));
}

enum { PASSED = 2000 };
static int channel[2];

static void *produce(void *unused)
{
    REPEAT(PASSED) {
        cl_mem buffer = new_buffer(64);
        MUST(write(channel[1], &buffer, sizeof(cl_mem)) == sizeof(cl_mem));
    }
    return NULL;
}

static void *consume(void *unused)
{
    REPEAT(PASSED) {
        cl_mem buffer;
        MUST(read(channel[0], &buffer, sizeof(cl_mem)) == sizeof(cl_mem));
        if (lap % 100 != 0 || !leaks())
            OK(clReleaseMemObject(buffer));
    }
    return NULL;
}

/* One thread's release races with another's creation at the same address. */
SCENARIO(between_threads)
{
    pthread_t threads[4];
    open_queue();
    OK(pipe(channel));
    for (int i = 0; i < 4; i++)
        OK(pthread_create(&threads[i], NULL, i % 2 ? produce : consume, NULL));
    for (int i = 0; i < 4; i++)
        OK(pthread_join(threads[i], NULL));
    close_queue();
}
