/* OpenCL handles that are used after their release, and uses that only look so. */
// build: -lOpenCL
#include <semaphore.h>

#include "opencl.h"
#include "scenario.h"

static cl_event new_gate(void)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    MUST(gate);
    return gate;
}

/* The marker waits behind the gate, so PoCL keeps it and nothing crashes. An argument mends the order. */
SCENARIO(in_wait_list)
{
    open_queue();
    cl_event waits[2] = {new_gate()};
    OK(clEnqueueMarkerWithWaitList(queue, 1, waits, &waits[1])); // @waited-event
    if (!arguments[0])
        OK(clReleaseEvent(waits[1])); // @waited-release
    OK(clEnqueueBarrierWithWaitList(queue, 2, waits, NULL)); // @stale-wait
    if (arguments[0])
        OK(clReleaseEvent(waits[1]));
    OK(clSetUserEventStatus(waits[0], CL_COMPLETE));
    OK(clReleaseEvent(waits[0]));
    close_queue();
}

SCENARIO(as_argument)
{
    static const char bytes[64];
    open_queue();
    cl_event gate = new_gate();
    cl_mem buffer = new_buffer(sizeof(bytes));
    OK(clEnqueueWriteBuffer(queue, buffer, false, 0, sizeof(bytes), bytes, 1, &gate, NULL));
    OK(clReleaseMemObject(buffer));
    OK(clEnqueueWriteBuffer(queue, buffer, false, 0, sizeof(bytes), bytes, 0, NULL, NULL)); // @stale-argument
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clReleaseEvent(gate));
    close_queue();
}

SCENARIO(parent_with_live_child)
{
    open_queue();
    OK(clReleaseContext(context));
    OK(clReleaseMemObject(new_buffer(KIB)));
    OK(clReleaseCommandQueue(queue));
}

static sem_t called_back;

static void on_complete(cl_event event, cl_int status, void *unused)
{
    OK(clRetainEvent(event));
    OK(clReleaseEvent(event));
    sem_post(&called_back);
}

SCENARIO(event_in_its_callback)
{
    cl_event marker;
    open_queue();
    cl_event gate = new_gate();
    OK(sem_init(&called_back, 0, 0));
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &marker));
    OK(clSetEventCallback(marker, CL_COMPLETE, on_complete, NULL));
    OK(clReleaseEvent(marker));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(sem_wait(&called_back));
    OK(clReleaseEvent(gate));
    close_queue();
}

SCENARIO(freed_shared_memory)
{
    open_queue();
    volatile char *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 40 * MIB, 0); // @svm-alloc
    MUST(shared);
    clSVMFree(context, (void *)shared); // @svm-free
    shared[MIB] = 1;
}
