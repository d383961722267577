/* Programs for the exporter to watch. Each waits at "ready" until it has attached. */
// build: -lOpenCL
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "opencl.h"
#include "scenario.h"

static void crash(void)
{
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    *(volatile char *)mmap(NULL, KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

SCENARIO(crashes)
{
    checkpoint("ready");
    crash();
}

SCENARIO(crashes_as)
{
    checkpoint("ready");
    OK(setresuid(atoi(arguments[0]), atoi(arguments[1]), atoi(arguments[1])));
    execl("/proc/self/exe", "exported", "fails_then_crashes", NULL);
}

SCENARIO(fails_then_crashes)
{
    MUST(mprotect((char *)&arguments + 1, 1, PROT_READ));
    checkpoint("has failed once");
    crash();
}

/* Correct. It ends with three notes: for its context, its queue and the buffers that it keeps. */
SCENARIO(holds_buffers)
{
    cl_mem last = NULL;
    checkpoint("ready");
    open_queue();
    REPEAT(3)
        last = new_buffer(MIB);
    OK(clReleaseMemObject(last));
    pthread_t thread;
    OK(pthread_create(&thread, NULL, finish, NULL));
    OK(pthread_join(thread, NULL));
    checkpoint("holding");
}

/* The leak is announced by its site, and judged later with its retain. */
SCENARIO(leaks_by_retaining)
{
    open_queue();
    checkpoint("ready");
    for (;;) {
        cl_mem buffer = new_buffer(KIB);
        OK(clRetainMemObject(buffer));
        OK(clReleaseMemObject(buffer));
        nap_ms(20);
    }
}

/* Correct, as loading a model is: it grows until it is told to stop, and then frees it all. */
SCENARIO(warms_up)
{
    void **last = NULL;
    checkpoint("ready");
    while (!poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 4)) {
        void **block = malloc(64 * KIB);
        MUST(block);
        memset(block, 1, 64 * KIB);
        *block = last;
        last = block;
    }
    for (void **next; last; last = next) {
        next = *last;
        free(last);
    }
    checkpoint("warm");
    pause();
}

SCENARIO(fails_to_protect)
{
    checkpoint("ready");
    REPEAT(3)
        MUST(mprotect((char *)&arguments + 1, 1, PROT_READ));
    leak_thread();
    checkpoint("has failed");
}

SCENARIO(deadlocks)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    checkpoint("ready");
    REPEAT(2)
        OK(pthread_mutex_lock(&lock));
}

/* At each resume(), starts that many children, one after the other. Each crashes or exits at once. */
SCENARIO(has_children)
{
    char name[32] = "ready";
    for (int round = 1;; round++) {
        checkpoint(name);
        REPEAT(atoi(arguments[0])) {
            pid_t child = fork();
            if (!child && arguments[1])
                crash();
            if (!child)
                _exit(0);
            MUST(waitpid(child, NULL, 0) == child);
        }
        snprintf(name, sizeof(name), "round %d", round);
    }
}
