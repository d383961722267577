// OpenCL calls around exit, for PoCL and for libfragile.so.
// build: -lOpenCL -Wl,--no-as-needed -lkeeper
#include <dlfcn.h>
#include <semaphore.h>

#include "held_context.h"
#include "scenario.h"

static HeldContext global;
static cl_context shared;

// The argument is one of the keeper's functions.
SCENARIO(in_library)
{
    void *keep = dlsym(RTLD_DEFAULT, arguments[0]);
    MUST(keep);
    ((void (*)())keep)();
}

// The arguments are libraries, which are finalized in that order. The last is a copy of the keeper.
SCENARIO(after_libraries)
{
    void *library = nullptr;
    for (char **path = arguments; *path; path++)
        MUST(library = dlopen(*path, RTLD_NOW));
    ((void (*)())dlsym(library, "keep_for_finalizer"))();
}

SCENARIO(in_global)
{
    global.context = new_context();
}

// The release is a jump, so this function is not in its stack.
__attribute__((optimize("optimize-sibling-calls"))) static void release_shared()
{
    clReleaseContext(shared);
}

SCENARIO(in_early_handler)
{
    OK(atexit(release_shared));
    shared = new_context();
}

SCENARIO(in_late_handler)
{
    shared = new_context();
    OK(atexit(release_shared));
}

static cl_context cache[2];

static void empty_cache()
{
    REPEAT(2)
        OK(clReleaseContext(cache[lap]));
}

SCENARIO(cache_from_two_sites)
{
    OK(atexit(empty_cache));
    cache[0] = new_context();
    cache[1] = new_context();
}

static void use_compiler()
{
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, nullptr));
    OK(clUnloadPlatformCompiler(platform)); // @use-compiler
}

// The handler is younger than the driver, and older than the driver's compiler.
SCENARIO(after_the_compiler)
{
    OK(clReleaseContext(new_context()));
    OK(atexit(use_compiler));
    use_compiler();
}

static sem_t driver_is_gone;
static pthread_t straggler;

static void *release_when_told(void *)
{
    sem_wait(&driver_is_gone);
    OK(clReleaseContext(shared)); // @straggler-release
    return nullptr;
}

static void let_straggler_go()
{
    sem_post(&driver_is_gone);
    OK(pthread_join(straggler, nullptr));
}

SCENARIO(in_other_thread)
{
    OK(sem_init(&driver_is_gone, 0, 0));
    OK(atexit(let_straggler_go));
    shared = new_context();
    OK(pthread_create(&straggler, nullptr, release_when_told, nullptr));
}

// With an argument, it waits for the work first.
SCENARIO(with_work_in_flight)
{
    cl_command_queue queue = clCreateCommandQueueWithProperties(new_context(), nullptr, nullptr, nullptr);
    OK(clFlush(queue));
    if (arguments[0])
        OK(clFinish(queue));
    exit(0); // @exit-with-work
}

static void fault_for_no_reason()
{
    *(volatile char *)shared = 0;
}

SCENARIO(unrelated_fault_at_exit)
{
    OK(atexit(fault_for_no_reason));
    OK(clReleaseContext(new_context()));
}

SCENARIO(released_context)
{
    cl_context context = new_context();
    OK(clReleaseContext(context)); // @context-release
    clCreateCommandQueueWithProperties(context, nullptr, nullptr, nullptr); // @context-use
}
