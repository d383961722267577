/* OpenCL 3.0, as ICD loaders export it. Deprecated and interop creators are here too: a handle
 * from an unseen creator can reuse a released one's address, and look released twice. */
#include "api/api.h"
#include "api/opencl_image.h"
#include "api/opencl_status.h"
#include "base/util.h"

enum { CONTEXT = 1, QUEUE, MEM, SAMPLER, PROGRAM, KERNEL, EVENT, DEVICE, SVM };

// clang-format off
static const struct handle_type types[] = {
    [CONTEXT] = {"context", "context",        "contexts",        "clReleaseContext",      .flags = TYPE_HAS_DISPATCH},
    [QUEUE]   = {"queue",   "command queue",  "command queues",  "clReleaseCommandQueue", .flags = TYPE_PINS_PARENT},
    [MEM]     = {"mem",     "buffer",         "buffers",         "clReleaseMemObject",    .flags = TYPE_PINS_PARENT | TYPE_DEVICE_MEMORY},
    [SAMPLER] = {"sampler", "sampler",        "samplers",        "clReleaseSampler",      .flags = TYPE_PINS_PARENT},
    [PROGRAM] = {"program", "program",        "programs",        "clReleaseProgram",      .flags = TYPE_PINS_PARENT},
    [KERNEL]  = {"kernel",  "kernel",         "kernels",         "clReleaseKernel",       .flags = TYPE_PINS_PARENT},
    [EVENT]   = {"event",   "event",          "events",          "clReleaseEvent",        .flags = TYPE_PINS_PARENT},
    [DEVICE]  = {"device",  "sub-device",     "sub-devices",     "clReleaseDevice",       .flags = 0},
    [SVM]     = {"svm",     "SVM allocation", "SVM allocations", "clSVMFree",             .flags = TYPE_DEVICE_MEMORY | TYPE_IS_ADDRESS},
};

/* A command in the queue that is its first argument; `.handle` is its optional event. */
#define ENQUEUES(name, ...) CREATES(name, EVENT, .flags = CALL_ENQUEUES, .parent = HANDLE(1, QUEUE), __VA_ARGS__)
/* A creator that takes the context first and returns the handle. */
#define IN_CONTEXT(name, of, ...) CREATES(name, of, .handle = RESULT, .parent = HANDLE(1, CONTEXT), __VA_ARGS__)

#define FORMAT(n)      {(n), sizeof(struct opencl_image_format)}
#define DESCRIPTION(n) {(n), sizeof(struct opencl_image_description)}

static const struct call calls[] = {
    USES(clGetPlatformIDs,                         .flags = 0),
    ROW(clGetExtensionFunctionAddress,             CALL_LOOKS_UP, .peeks = {{1, 0}}),
    ROW(clGetExtensionFunctionAddressForPlatform,  CALL_LOOKS_UP, .peeks = {{2, 0}}),

    CREATES(clCreateSubDevices,                    DEVICE, .handle = OUT_ARRAY(3, 4, 5), .parent = HANDLE(1, DEVICE)),
    CREATES(clCreateSubDevicesEXT,                 DEVICE, .handle = OUT_ARRAY(3, 4, 5), .parent = HANDLE(1, DEVICE)),
    RETAINS(clRetainDevice,                        DEVICE, .handle = ARG(1)),
    RETAINS(clRetainDeviceEXT,                     DEVICE, .handle = ARG(1)),
    RELEASES(clReleaseDevice,                      DEVICE, .handle = ARG(1)),
    RELEASES(clReleaseDeviceEXT,                   DEVICE, .handle = ARG(1)),

    CREATES(clCreateContext,                       CONTEXT, .handle = RESULT, .status = ERRCODE(6)),
    CREATES(clCreateContextFromType,               CONTEXT, .handle = RESULT, .status = ERRCODE(5)),
    RETAINS(clRetainContext,                       CONTEXT, .handle = ARG(1)),
    RELEASES(clReleaseContext,                     CONTEXT, .handle = ARG(1)),

    IN_CONTEXT(clCreateCommandQueue,               QUEUE, .status = ERRCODE(4)),
    IN_CONTEXT(clCreateCommandQueueWithProperties, QUEUE, .status = ERRCODE(4)),
    RETAINS(clRetainCommandQueue,                  QUEUE, .handle = ARG(1)),
    RELEASES(clReleaseCommandQueue,                QUEUE, .handle = ARG(1)),
    USES(clFinish,                                 .flags = CALL_WAITS, .uses = {HANDLE(1, QUEUE)}),

    IN_CONTEXT(clCreateBuffer,                     MEM, .status = ERRCODE(5),  .bytes = ARG(3)),
    IN_CONTEXT(clCreateBufferWithProperties,       MEM, .status = ERRCODE(6),  .bytes = ARG(4)),
    IN_CONTEXT(clCreatePipe,                       MEM, .status = ERRCODE(6),  .bytes = ARG32(3), .times = ARG32(4)),
    IN_CONTEXT(clCreateImage,                      MEM, .status = ERRCODE(6),  .measure = opencl_image_bytes,    .peeks = {FORMAT(3), DESCRIPTION(4)}, .view_of = opencl_image_buffer),
    IN_CONTEXT(clCreateImageWithProperties,        MEM, .status = ERRCODE(7),  .measure = opencl_image_bytes,    .peeks = {FORMAT(4), DESCRIPTION(5)}, .view_of = opencl_image_buffer),
    IN_CONTEXT(clCreateImage2D,                    MEM, .status = ERRCODE(8),  .measure = opencl_image_2d_bytes, .peeks = {FORMAT(3)}),
    IN_CONTEXT(clCreateImage3D,                    MEM, .status = ERRCODE(10), .measure = opencl_image_3d_bytes, .peeks = {FORMAT(3)}),
    IN_CONTEXT(clCreateFromGLBuffer,               MEM, .status = ERRCODE(4)),
    IN_CONTEXT(clCreateFromGLRenderbuffer,         MEM, .status = ERRCODE(4)),
    IN_CONTEXT(clCreateFromGLTexture,              MEM, .status = ERRCODE(6)),
    IN_CONTEXT(clCreateFromGLTexture2D,            MEM, .status = ERRCODE(6)),
    IN_CONTEXT(clCreateFromGLTexture3D,            MEM, .status = ERRCODE(6)),
    IN_CONTEXT(clCreateFromEGLImageKHR,            MEM, .status = ERRCODE(6)),
    CREATES(clCreateSubBuffer,                     MEM, .status = ERRCODE(5),  .handle = RESULT, .parent = HANDLE(1, MEM)),
    RETAINS(clRetainMemObject,                     MEM, .handle = ARG(1)),
    RELEASES(clReleaseMemObject,                   MEM, .handle = ARG(1)),

    IN_CONTEXT(clSVMAlloc,                         SVM, .status = NON_NULL,    .bytes = ARG(3)),
    RELEASES(clSVMFree,                            SVM, .handle = ARG(2),      .uses = {HANDLE(1, CONTEXT)}),

    IN_CONTEXT(clCreateSampler,                    SAMPLER, .status = ERRCODE(5)),
    IN_CONTEXT(clCreateSamplerWithProperties,      SAMPLER, .status = ERRCODE(3)),
    RETAINS(clRetainSampler,                       SAMPLER, .handle = ARG(1)),
    RELEASES(clReleaseSampler,                     SAMPLER, .handle = ARG(1)),

    IN_CONTEXT(clCreateProgramWithSource,          PROGRAM, .status = ERRCODE(5)),
    IN_CONTEXT(clCreateProgramWithBinary,          PROGRAM, .status = ERRCODE(7)),
    IN_CONTEXT(clCreateProgramWithBuiltInKernels,  PROGRAM, .status = ERRCODE(5)),
    IN_CONTEXT(clCreateProgramWithIL,              PROGRAM, .status = ERRCODE(4)),
    IN_CONTEXT(clLinkProgram,                      PROGRAM, .status = ERRCODE(9), .list = LIST(5, 6, PROGRAM)),
    RETAINS(clRetainProgram,                       PROGRAM, .handle = ARG(1)),
    RELEASES(clReleaseProgram,                     PROGRAM, .handle = ARG(1)),
    USES(clBuildProgram,                           .uses = {HANDLE(1, PROGRAM)}),
    USES(clCompileProgram,                         .uses = {HANDLE(1, PROGRAM)},  .list = LIST(5, 6, PROGRAM)),

    CREATES(clCreateKernel,                        KERNEL, .handle = RESULT, .status = ERRCODE(3), .parent = HANDLE(1, PROGRAM)),
    CREATES(clCreateKernelsInProgram,              KERNEL, .handle = OUT_ARRAY(2, 3, 4),           .parent = HANDLE(1, PROGRAM)),
    CREATES(clCloneKernel,                         KERNEL, .handle = RESULT, .status = ERRCODE(2), .uses = {HANDLE(1, KERNEL)}),
    RETAINS(clRetainKernel,                        KERNEL, .handle = ARG(1)),
    RELEASES(clReleaseKernel,                      KERNEL, .handle = ARG(1)),

    IN_CONTEXT(clCreateUserEvent,                  EVENT, .status = ERRCODE(2), .flags = CALL_MAKES_USER_EVENT),
    IN_CONTEXT(clCreateEventFromGLsyncKHR,         EVENT, .status = ERRCODE(3)),
    IN_CONTEXT(clCreateEventFromEGLSyncKHR,        EVENT, .status = ERRCODE(4)),
    RETAINS(clRetainEvent,                         EVENT, .handle = ARG(1)),
    RELEASES(clReleaseEvent,                       EVENT, .handle = ARG(1)),
    USES(clSetUserEventStatus,                     .uses = {HANDLE(1, EVENT)},  .flags = CALL_COMPLETES_EVENT),
    USES(clSetEventCallback,                       .uses = {HANDLE(1, EVENT)},  .flags = CALL_SETS_CALLBACK),
    USES(clGetEventProfilingInfo,                  .uses = {HANDLE(1, EVENT)}),
    USES(clWaitForEvents,                          .list = LIST(1, 2, EVENT),   .flags = CALL_WAITS),

    ENQUEUES(clEnqueueReadBuffer,           .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueReadBufferRect,       .handle = OUT(14), .list = LIST(12, 13, EVENT), .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueWriteBuffer,          .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueWriteBufferRect,      .handle = OUT(14), .list = LIST(12, 13, EVENT), .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueFillBuffer,           .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueCopyBuffer,           .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM), HANDLE(3, MEM)}),
    ENQUEUES(clEnqueueCopyBufferRect,       .handle = OUT(13), .list = LIST(11, 12, EVENT), .uses = {HANDLE(2, MEM), HANDLE(3, MEM)}),
    ENQUEUES(clEnqueueReadImage,            .handle = OUT(11), .list = LIST(9, 10, EVENT),  .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueWriteImage,           .handle = OUT(11), .list = LIST(9, 10, EVENT),  .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueFillImage,            .handle = OUT(8),  .list = LIST(6, 7, EVENT),   .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueCopyImage,            .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM), HANDLE(3, MEM)}),
    ENQUEUES(clEnqueueCopyImageToBuffer,    .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM), HANDLE(3, MEM)}),
    ENQUEUES(clEnqueueCopyBufferToImage,    .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM), HANDLE(3, MEM)}),
    ENQUEUES(clEnqueueMapBuffer,            .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, MEM)}, .status = ERRCODE(10)),
    ENQUEUES(clEnqueueMapImage,             .handle = OUT(11), .list = LIST(9, 10, EVENT),  .uses = {HANDLE(2, MEM)}, .status = ERRCODE(12)),
    ENQUEUES(clEnqueueUnmapMemObject,       .handle = OUT(6),  .list = LIST(4, 5, EVENT),   .uses = {HANDLE(2, MEM)}),
    ENQUEUES(clEnqueueMigrateMemObjects,    .handle = OUT(7),  .list = LIST(5, 6, EVENT)),
    ENQUEUES(clEnqueueNDRangeKernel,        .handle = OUT(9),  .list = LIST(7, 8, EVENT),   .uses = {HANDLE(2, KERNEL)}),
    ENQUEUES(clEnqueueNativeKernel,         .handle = OUT(10), .list = LIST(8, 9, EVENT)),
    ENQUEUES(clEnqueueMarkerWithWaitList,   .handle = OUT(4),  .list = LIST(2, 3, EVENT)),
    ENQUEUES(clEnqueueBarrierWithWaitList,  .handle = OUT(4),  .list = LIST(2, 3, EVENT)),
    ENQUEUES(clEnqueueTask,                 .handle = OUT(5),  .list = LIST(3, 4, EVENT),   .uses = {HANDLE(2, KERNEL)}),
    ENQUEUES(clEnqueueAcquireGLObjects,     .handle = OUT(6),  .list = LIST(4, 5, EVENT)),
    ENQUEUES(clEnqueueReleaseGLObjects,     .handle = OUT(6),  .list = LIST(4, 5, EVENT)),
    ENQUEUES(clEnqueueAcquireEGLObjectsKHR, .handle = OUT(6),  .list = LIST(4, 5, EVENT)),
    ENQUEUES(clEnqueueReleaseEGLObjectsKHR, .handle = OUT(6),  .list = LIST(4, 5, EVENT)),

    /* SVM pointers are no uses: these calls also take malloc's memory, which can reuse an address. */
    ENQUEUES(clEnqueueSVMMemcpy,            .handle = OUT(8),  .list = LIST(6, 7, EVENT)),
    ENQUEUES(clEnqueueSVMMemFill,           .handle = OUT(8),  .list = LIST(6, 7, EVENT)),
    ENQUEUES(clEnqueueSVMMap,               .handle = OUT(8),  .list = LIST(6, 7, EVENT)),
    ENQUEUES(clEnqueueSVMUnmap,             .handle = OUT(5),  .list = LIST(3, 4, EVENT)),
    ENQUEUES(clEnqueueSVMMigrateMem,        .handle = OUT(8),  .list = LIST(6, 7, EVENT)),
    ENQUEUES(clEnqueueSVMFree,              .handle = OUT(8),  .list = LIST(6, 7, EVENT)),
    RELEASES(clEnqueueSVMFree,              SVM, .handle = LIST(2, 3, SVM)),

    ENQUEUES(clEnqueueMarker,               .handle = OUT(2)),
    USES(clEnqueueBarrier,                  .flags = CALL_ENQUEUES, .uses = {HANDLE(1, QUEUE)}),
    USES(clEnqueueWaitForEvents,            .flags = CALL_ENQUEUES, .uses = {HANDLE(1, QUEUE)}, .list = LIST(2, 3, EVENT)),
};
// clang-format on

const struct api api_opencl = {
    .id = API_OPENCL,
    .name = "opencl",
    .title = "OpenCL",
    .markers = (const char *const[]){"clGetPlatformIDs", "clCreateContext", "clReleaseContext",
                                     "clEnqueueNDRangeKernel", NULL},
    .sonames = (const char *const[]){"libOpenCL.so.1", "libOpenCL.so", NULL},
    .types = types,
    .type_count = ARRAY_SIZE(types),
    .calls = calls,
    .call_count = ARRAY_SIZE(calls),
    .statuses = opencl_statuses,
    .status_count = ARRAY_SIZE(opencl_statuses),
};
