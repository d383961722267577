/* Threads and enqueued work that pile up, and their bounded look-alikes. */
// build: -lOpenCL
#include <semaphore.h>

#include "opencl.h"
#include "scenario.h"

static sem_t never;

SITE static void *wait_for_reply(void *result)
{
    MUST(sem_wait(&never) == 0); // @wait-for-reply
    return result;
}

SITE static void open_session(void)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, wait_for_reply, NULL)); // @open-session
}

SCENARIO(threads_pile_up)
{
    OK(sem_init(&never, 0, 0));
    REPEAT(120) {
        open_session();
        nap_ms(30);
    }
}

SCENARIO(pool_starts_slowly)
{
    OK(sem_init(&never, 0, 0));
    REPEAT(60) {
        open_session();
        nap_ms(30);
    }
    nap_ms(2000);
}

static void enqueue_rounds(bool waits)
{
    open_queue();
    cl_mem buffer = new_buffer(64);
    cl_event gate = clCreateUserEvent(context, NULL);
    if (waits)
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    REPEAT(100) {
        for (volatile int i = 0; i < 1200; i = i + 1)
            OK(clEnqueueFillBuffer(queue, buffer, "x", 1, 0, 64, 0, NULL, NULL)); // @enqueue-fill
        if (waits)
            OK(clFinish(queue));
        nap_ms(40);
    }
    _exit(0);
}

SCENARIO(work_piles_up)
{
    enqueue_rounds(false);
}

SCENARIO(work_is_waited_for)
{
    enqueue_rounds(true);
}

/* Stands in for a compiler on a slow machine. */
static void grow_for_seconds(cl_program program, void *unused)
{
    static void *volatile kept;
    REPEAT(100) {
        for (volatile int i = 0; i < 1000; i = i + 1)
            kept = memset(malloc(500), 1, 500);
        nap_ms(40);
    }
    MUST(kept);
}

SCENARIO(slow_callback)
{
    open_queue();
    OK(clBuildProgram(new_program("kernel void k() {}"), 1, &device, "", grow_for_seconds, NULL));
    _exit(0);
}

SCENARIO(everything_piles_up)
{
    pthread_t thread;
    OK(sem_init(&never, 0, 0));
    open_queue();
    say("ready");
    for (;;) {
        open_session();
        OK(pthread_create(&thread, NULL, finish, NULL));
        new_buffer(64);
        nap_ms(50);
    }
}
