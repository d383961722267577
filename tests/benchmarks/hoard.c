/* hoard HUNDREDS: leaks 100 events from each of up to 10,000 call sites, 100 to a function, and then prints
 * the monotonic clock. */
#include "opencl.h"

// clang-format off
#define TEN_TIMES(code) code code code code code code code code code code
#define EACH_UNIT(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7) DO(n##8) DO(n##9)
#define EACH_FUNCTION(DO) \
    EACH_UNIT(DO, leak_0) EACH_UNIT(DO, leak_1) EACH_UNIT(DO, leak_2) EACH_UNIT(DO, leak_3) EACH_UNIT(DO, leak_4) \
    EACH_UNIT(DO, leak_5) EACH_UNIT(DO, leak_6) EACH_UNIT(DO, leak_7) EACH_UNIT(DO, leak_8) EACH_UNIT(DO, leak_9)
#define DEFINE(name) SITE static void name(void) { TEN_TIMES(TEN_TIMES(clCreateUserEvent(context, NULL);)) }
#define LIST(name) name,

EACH_FUNCTION(DEFINE)
static void (*const leakers[])(void) = {EACH_FUNCTION(LIST)};
// clang-format on

int main(int argc, char **argv)
{
    size_t functions = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    struct timespec now;

    MUST(functions && functions <= sizeof(leakers) / sizeof(*leakers));
    open_queue();
    REPEAT(100)
        for (size_t i = 0; i < functions; i++)
            leakers[i]();
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
    return 0;
}
