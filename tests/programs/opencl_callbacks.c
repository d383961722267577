/* Calls from callbacks. A tail call leaves no frame of the program's, so the driver seems to be the caller.
 */
// build: -foptimize-sibling-calls -lOpenCL
#include "opencl.h"
#include "scenario.h"

static void release_event(cl_event event, cl_int status, void *unused)
{
    clReleaseEvent(event);
}

static void release_companion(cl_mem dying, void *companion)
{
    clReleaseMemObject(companion);
}

static void leak_buffer(cl_mem dying, void *unused)
{
    MUST(new_buffer(KIB)); // @in-callback
}

SCENARIO(event_releases_itself)
{
    open_queue();
    REPEAT(20) {
        cl_event event = clCreateUserEvent(context, NULL);
        OK(clRetainEvent(event));
        OK(clSetEventCallback(event, CL_COMPLETE, release_event, NULL));
        OK(clSetUserEventStatus(event, CL_COMPLETE));
        OK(clReleaseEvent(event));
    }
    close_queue();
    nap_ms(200); /* a driver may run callbacks on a thread of its own */
}

/* Each release runs inside the one before. */
SCENARIO(chain_of_destructors)
{
    open_queue();
    cl_mem head = new_buffer(KIB);
    REPEAT(19) {
        cl_mem next = new_buffer(KIB);
        OK(clSetMemObjectDestructorCallback(next, release_companion, head));
        head = next;
    }
    OK(clReleaseMemObject(head));
    close_queue();
}

SCENARIO(destructor_leaks)
{
    open_queue();
    cl_mem buffer = new_buffer(64);
    OK(clSetMemObjectDestructorCallback(buffer, leak_buffer, NULL));
    OK(clReleaseMemObject(buffer)); // @runs-callback
    close_queue();
}
