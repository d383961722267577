// Programs that a careless probe changes. Each prints "ok" if it ran as it does untraced.
// build: -lOpenCL
#include <csetjmp>
#include <sys/wait.h>
#include <ucontext.h>

#include "opencl.h"
#include "scenario.h"
#include "seccomp.h"

static const char source[] = "kernel void k() {}";

// The driver is left half-way through a call, so its exit handlers must not run.
[[noreturn]] static void succeed_at_once()
{
    say("ok");
    _exit(0);
}

static void churn()
{
    REPEAT(20)
        OK(clReleaseMemObject(new_buffer(KIB)));
}

static bool cleaned;

struct Cleanup {
    ~Cleanup()
    {
        cleaned = true;
    }
};

static void *sleep_for_ever(void *)
{
    for (;;)
        pause();
}

static void *join_sleeper(void *)
{
    Cleanup cleanup;
    pthread_t sleeper;
    timespec never = {time(nullptr) + 3600, 0};
    OK(pthread_create(&sleeper, nullptr, sleep_for_ever, nullptr));
    if (strcmp(arguments[0], "timed") == 0)
        pthread_timedjoin_np(sleeper, nullptr, &never);
    else if (strcmp(arguments[0], "clock") == 0)
        pthread_clockjoin_np(sleeper, nullptr, CLOCK_REALTIME, &never);
    else
        pthread_join(sleeper, nullptr);
    return nullptr;
}

SCENARIO(cancel_in_join)
{
    pthread_t joiner;
    OK(pthread_create(&joiner, nullptr, join_sleeper, nullptr));
    nap_ms(100);
    OK(pthread_cancel(joiner));
    OK(pthread_join(joiner, nullptr));
    say(cleaned ? "ok" : "a destructor was skipped");
}

static void (*callback)();

// Runs `body` as a callback of the call that the argument names.
static void call_back(void (*body)())
{
    auto on_program = [](cl_program, void *) { callback(); };
    callback = body;
    if (strcmp(arguments[0], "release") == 0) {
        cl_mem buffer = new_buffer(KIB);
        OK(clSetMemObjectDestructorCallback(
            buffer, [](cl_mem, void *) { callback(); }, nullptr));
        OK(clReleaseMemObject(buffer));
    } else if (strcmp(arguments[0], "build") == 0) {
        OK(clBuildProgram(new_program(source), 1, &device, "", on_program, nullptr));
    } else {
        cl_program part = new_program(source);
        OK(clCompileProgram(part, 1, &device, "", 0, nullptr, nullptr, nullptr, nullptr));
        MUST(clLinkProgram(context, 1, &device, "", 1, &part, on_program, nullptr, nullptr));
    }
}

SCENARIO(throw_through)
{
    open_queue();
    try {
        call_back([] { throw 1; });
    } catch (int) {
        succeed_at_once();
    }
}

SCENARIO(longjmp_out_of)
{
    static jmp_buf back;
    open_queue();
    if (setjmp(back) == 0)
        call_back([] { longjmp(back, 1); });
    churn();
    succeed_at_once();
}

static ucontext_t scheduler, fibre;

static void *resume_fibre(void *)
{
    OK(swapcontext(&scheduler, &fibre));
    return nullptr;
}

// A fibre yields inside a call. Other calls run meanwhile, and it finishes on another thread.
SCENARIO(fibre_yields_in)
{
    static char stack[8 * MIB];
    pthread_t other;
    open_queue();
    OK(getcontext(&fibre));
    fibre.uc_stack = {stack, 0, sizeof(stack)};
    fibre.uc_link = &scheduler;
    makecontext(
        &fibre, [] { call_back([] { OK(swapcontext(&fibre, &scheduler)); }); }, 0);
    resume_fibre(nullptr);
    churn();
    OK(pthread_create(&other, nullptr, resume_fibre, nullptr));
    OK(pthread_join(other, nullptr));
    succeed_at_once();
}

// As a sandbox older than the kernel does, kills on the system calls that uprobes use.
static void forbid_new_calls()
{
    filter_calls(335, 423, SECCOMP_RET_KILL_PROCESS);
}

SCENARIO(enters_sandbox)
{
    open_queue();
    forbid_new_calls();
    churn();
    close_queue();
    say("ok");
}

SCENARIO(exec_in_sandbox)
{
    forbid_new_calls();
    OK(execv(arguments[0], arguments));
}

// A shell or a supervisor would see a stop.
SCENARIO(child_never_stops)
{
    int status;
    if (fork() == 0)
        OK(execv(arguments[0], arguments));
    MUST(waitpid(-1, &status, WUNTRACED | WCONTINUED) > 0);
    say(WIFEXITED(status) ? "ok" : "the child was stopped");
}
