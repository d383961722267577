/* Programs that run on, to attach to, interrupt and overload. */
// build: -lOpenCL
#include <poll.h>

#include "opencl.h"
#include "scenario.h"

static bool told_to_stop(int wait_ms)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, wait_ms) > 0;
}

SCENARIO(leaky)
{
    open_queue();
    say("ready");
    while (!told_to_stop(20))
        new_buffer(KIB); // @each-request
}

/* Is nearly always inside a probed call. */
SCENARIO(busy)
{
    open_queue();
    say("ready");
    for (unsigned lap = 1; lap % 500 || !told_to_stop(1); lap++) {
        OK(clReleaseMemObject(new_buffer(KIB)));
        if (lap % 100 == 0) {
            pthread_t thread;
            OK(pthread_create(&thread, NULL, finish, NULL));
            OK(pthread_join(thread, NULL));
        }
    }
    close_queue();
    say("finished");
}

SCENARIO(older_than_the_attach)
{
    cl_mem old[50];
    open_queue();
    for (int i = 0; i < 50; i++) {
        old[i] = new_buffer(KIB);
        OK(clRetainMemObject(old[i]));
    }
    checkpoint("ready");
    for (int i = 0; i < 50; i++) {
        OK(clRetainMemObject(old[i]));
        REPEAT(3)
            OK(clReleaseMemObject(old[i]));
        OK(clReleaseMemObject(new_buffer(KIB)));
    }
    close_queue();
}

/* Correct, but every handle and thread looks faulty to one who misses the middle part. */
SCENARIO(across_a_gap)
{
    enum { COUNT = 50 };
    cl_mem retained[COUNT], released[COUNT], created[COUNT];
    pthread_t threads[COUNT];
    open_queue();
    for (int i = 0; i < COUNT; i++) {
        retained[i] = new_buffer(KIB);
        released[i] = new_buffer(KIB);
        OK(pthread_create(&threads[i], NULL, finish, NULL));
    }
    checkpoint("before the gap");
    REPEAT(20000)
        OK(clReleaseMemObject(new_buffer(KIB)));
    for (int i = 0; i < COUNT; i++) {
        OK(clRetainMemObject(retained[i]));
        OK(clReleaseMemObject(new_buffer(KIB)));
        created[i] = new_buffer(KIB);
        OK(clReleaseMemObject(released[i]));
        OK(pthread_join(threads[i], NULL));
    }
    checkpoint("after the gap");
    for (int i = 0; i < COUNT; i++) {
        OK(clReleaseMemObject(retained[i]));
        OK(clReleaseMemObject(retained[i]));
        OK(clReleaseMemObject(created[i]));
    }
    close_queue();
}

static void *hoard(void *unused)
{
    REPEAT(atoi(arguments[0]) / 2)
        MUST(clCreateUserEvent(context, NULL));
    return NULL;
}

SCENARIO(hoard_events)
{
    pthread_t other;
    open_queue();
    OK(pthread_create(&other, NULL, hoard, NULL));
    hoard(NULL);
    OK(pthread_join(other, NULL));
}
