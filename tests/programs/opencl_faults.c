/* Second releases, failed calls, and the leaks whose severity depends on the rest of the run. */
// build: -lOpenCL
#include "opencl.h"
#include "scenario.h"

/* The slices hold the driver's count up, so the second release does not crash. */
static void release_twice(void)
{
    cl_mem whole = new_buffer(MIB); // @released-twice
    REPEAT(2)
        new_slice(whole, KIB);
    OK(clReleaseMemObject(whole)); // @first-release
    OK(clReleaseMemObject(whole)); // @second-release
}

SCENARIO(double_release_and_wait)
{
    open_queue();
    release_twice();
    checkpoint("survived");
}

SCENARIO(double_release_thrice)
{
    open_queue();
    REPEAT(3)
        release_twice();
}

SCENARIO(stale_release)
{
    open_queue();
    cl_mem buffer = new_buffer(64);
    OK(clReleaseMemObject(buffer));
    clReleaseMemObject(buffer); // @stale-release
    _exit(0);
}

SCENARIO(failed_creations)
{
    cl_int error;
    cl_event untouched = (cl_event)&error;
    open_queue();
    MUST(!clCreateBuffer(context, CL_MEM_READ_WRITE, 0, NULL, &error)); // @empty-buffer
    MUST(error == CL_INVALID_BUFFER_SIZE);
    MUST(clEnqueueMarkerWithWaitList(queue, 1, NULL, &untouched) != CL_SUCCESS);
    close_queue();
}

SCENARIO(weights_kept_for_life)
{
    open_queue();
    REPEAT(100)
        new_buffer(KIB);
    REPEAT(100)
        OK(clReleaseMemObject(new_buffer(KIB)));
}

/* Nothing is released under these leaks: only their number makes them a warning. */
SCENARIO(leaks_while_working)
{
    open_queue();
    REPEAT(atoi(arguments[0])) {
        new_buffer(KIB); // @while-working
        OK(clReleaseMemObject(new_buffer(KIB)));
    }
}

static void *leak_after_main(void *main_thread)
{
    OK(pthread_join(*(pthread_t *)main_thread, NULL));
    nap_ms(50);
    new_buffer(64); // @leak-after-main
    close_queue();
    exit(0);
}

SCENARIO(main_exits_first)
{
    static pthread_t main_thread;
    pthread_t worker;
    main_thread = pthread_self();
    open_queue();
    OK(pthread_create(&worker, NULL, leak_after_main, &main_thread));
    pthread_exit(NULL);
}
