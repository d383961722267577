/* Stacks that are hard to unwind or to name. Each scenario leaks a thread to have its stack reported. */
#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>

#include "scenario.h"

#define INLINE static inline __attribute__((always_inline))

INLINE void inner(void)
{
    leak_thread(); // @inner
}

INLINE void middle(void)
{
    inner(); // @middle
}

SCENARIO(inlined)
{
    middle(); // @outer
}

static void on_signal(int number)
{
    leak_thread();
}

SCENARIO(in_signal_handler)
{
    MUST(signal(SIGUSR1, on_signal) != SIG_ERR);
    OK(raise(SIGUSR1)); // @interrupted
}

static int compare(const void *left, const void *right)
{
    leak_thread();
    return 0;
}

SCENARIO(through_libc)
{
    int pair[2] = {0};
    qsort(pair, 2, sizeof(*pair), compare); // @sorting
}

/* Frames of variable size are found through rbp, which the frames below have saved and reused. */
SITE static void descend_with_alloca(int depth, size_t bytes)
{
    volatile char *scratch = alloca(bytes);
    scratch[0] = 0;
    if (depth > 1)
        descend_with_alloca(depth - 1, bytes + 16);
    else
        leak_thread();
    scratch[1] = 0;
}

SCENARIO(with_alloca)
{
    descend_with_alloca(3, atoi(arguments[0])); // @with-alloca
}

SITE static void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        leak_thread();
}

SCENARIO(recursion)
{
    descend(atoi(arguments[0]));
}

/* The two stacks have the same depth, and differ only near the top. */
SCENARIO(two_callers)
{
    REPEAT(3) {
        descend(20); // @left-caller
        descend(20); // @right-caller
    }
}

SITE static void *run_plugin(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    MUST(library);
    ((void (*)(void))dlsym(library, "plugin_start"))(); // @run-plugin
    return library;
}

SCENARIO(plugin)
{
    run_plugin(arguments[0]);
}

/* Each library is likely to land where the one before it was. */
SCENARIO(unloaded_plugins)
{
    for (char **path = arguments; *path; path++)
        OK(dlclose(run_plugin(*path)));
}

SCENARIO(plugin_when_told)
{
    MUST(dlopen(arguments[0], RTLD_NOW));
    checkpoint("ready");
    run_plugin(arguments[0]);
}

SCENARIO(renamed)
{
    OK(prctl(PR_SET_NAME, arguments[0]));
    leak_thread();
}

SCENARIO(then_crash)
{
    leak_thread();
    *(volatile int *)NULL = 0;
}
