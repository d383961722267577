/* Its constructor runs under the dynamic loader's lock, and joins a thread that needs that lock. */
#include <dlfcn.h>

#include "waiting.h"

static void *find_driver(void *unused)
{
    MUST(dlopen("libm.so.6", RTLD_NOW)); // @find-driver
    return NULL;
}

__attribute__((constructor)) static void start_up(void)
{
    OK(pthread_join(spawn(find_driver, 0), NULL)); // @join-at-load
}
