/* Children of a process that has started OpenCL. */
// build: -lOpenCL
#include <sys/wait.h>

#include "opencl.h"
#include "scenario.h"

#include <CL/cl_icd.h>

SITE static void in_child(void (*work)(void))
{
    pid_t child = fork(); // @fork-worker
    MUST(child >= 0);
    if (!child) {
        work();
        _exit(0);
    }
    MUST(waitpid(child, NULL, 0) == child);
}

static void use_buffer(void)
{
    checkpoint("forked");
    new_buffer(KIB); // @child-buffer
}

SCENARIO(child_uses_runtime)
{
    open_queue(); // @parent-opens
    in_child(use_buffer);
}

static void have_grandchild(void)
{
    in_child(use_buffer);
}

SCENARIO(grandchild_uses_runtime)
{
    open_queue(); // @grandparent-opens
    in_child(have_grandchild);
}

/* A call through the driver's own table passes no probe, as one does that comes before the probes. */
#define IN_DRIVER(name) (*(cl_icd_dispatch **)queue)->name

static void wait_unseen(void)
{
    static const char bytes[KIB];
    cl_mem buffer = IN_DRIVER(clCreateBuffer)(context, CL_MEM_READ_WRITE, KIB, NULL, NULL);
    IN_DRIVER(clEnqueueWriteBuffer)(queue, buffer, true, 0, KIB, bytes, 0, NULL, NULL); // @unseen-wait
}

SCENARIO(child_waits_unseen)
{
    open_queue();
    in_child(wait_unseen);
}

static void crash_unseen(void)
{
    IN_DRIVER(clFinish)((cl_command_queue)KIB); // @unseen-crash
}

SCENARIO(child_crashes_unseen)
{
    open_queue();
    in_child(crash_unseen);
}

static void leave_by_exit(void)
{
    checkpoint("forked");
    exit(0);
}

SCENARIO(child_leaves_runtime_alone)
{
    open_queue();
    in_child(leave_by_exit);
    close_queue();
}

SCENARIO(own_runtime)
{
    checkpoint("forked");
    open_queue();
    close_queue();
}

static void exec_own_runtime(void)
{
    execl("/proc/self/exe", "forking", "own_runtime", NULL);
}

SCENARIO(child_execs)
{
    open_queue();
    in_child(exec_own_runtime);
    close_queue();
}

SCENARIO(fork_comes_first)
{
    in_child(own_runtime);
    open_queue();
    close_queue();
}
