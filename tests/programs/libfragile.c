/* An OpenCL driver for the real loader. Its exit handler unmaps its books, so whatever touches them later
 * crashes, as in some vendors' drivers. A released context is unmapped too. */
// build: -lfragile_compiler
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include "pages.h"

struct books {
    long contexts;
    bool is_busy;
};

static cl_icd_dispatch dispatch;
static cl_icd_dispatch *platform = &dispatch, *device = &dispatch;
static volatile struct books *books;

static void tear_down(void)
{
    bool is_busy = books->is_busy;
    OK(munmap((void *)books, PAGE));
    if (is_busy) /* the working thread's crash ends the process */
        pause();
}

static cl_int get_platform_info(cl_platform_id id, cl_platform_info name, size_t room, void *out,
                                size_t *size)
{
    const char *answer = name == CL_PLATFORM_VERSION ? "OpenCL 3.0 fragile" : "cl_khr_icd";
    if (out)
        snprintf(out, room, "%s", answer);
    if (size)
        *size = strlen(answer) + 1;
    return CL_SUCCESS;
}

static cl_int list_one(void *object, void *out, cl_uint *count)
{
    if (out)
        *(void **)out = object;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

static cl_int get_devices(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *out,
                          cl_uint *count)
{
    return list_one(&device, out, count);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *), void *data,
                                 cl_int *error)
{
    cl_icd_dispatch **context = (void *)map_pages(1, RW);
    *context = &dispatch;
    books->contexts++;
    return (cl_context)context;
}

static cl_int release_context(cl_context context)
{
    books->contexts--; // @fragile-release
    return munmap(context, PAGE);
}

static cl_command_queue create_queue(cl_context context, cl_device_id id,
                                     const cl_queue_properties *properties, cl_int *error)
{
    return (cl_command_queue)create_context(NULL, 0, NULL, NULL, NULL, NULL);
}

int fragile_compile(void);

static cl_int unload_compiler(cl_platform_id id)
{
    return fragile_compile();
}

static pthread_t worker;

static void *work(void *unused)
{
    while (books->is_busy)
        nap_ms(1);
    return NULL;
}

/* The work goes on from clFlush to clFinish. */
static cl_int flush(cl_command_queue queue)
{
    books->is_busy = true;
    return pthread_create(&worker, NULL, work, NULL);
}

static cl_int finish_work(cl_command_queue queue)
{
    books->is_busy = false;
    return pthread_join(worker, NULL);
}

static cl_int get_platforms(cl_uint room, cl_platform_id *out, cl_uint *count)
{
    if (!books) {
        books = (void *)map_pages(1, RW);
        OK(atexit(tear_down));
    }
    dispatch = (cl_icd_dispatch){
        .clGetPlatformInfo = get_platform_info,
        .clGetDeviceIDs = get_devices,
        .clCreateContext = create_context,
        .clReleaseContext = release_context,
        .clCreateCommandQueueWithProperties = create_queue,
        .clUnloadPlatformCompiler = unload_compiler,
        .clFlush = flush,
        .clFinish = finish_work,
    };
    return list_one(&platform, out, count);
}

void *clGetExtensionFunctionAddress(const char *name)
{
    if (!strcmp(name, "clGetPlatformInfo"))
        return get_platform_info;
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : get_platforms;
}
