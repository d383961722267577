/* A dependency of libfragile.so that sets itself up on first use, as LLVM does. */
#include "pages.h"

static volatile char *passes;

static void drop_passes(void)
{
    OK(munmap((void *)passes, PAGE));
}

int fragile_compile(void)
{
    if (!passes) {
        passes = map_pages(1, RW);
        OK(atexit(drop_passes));
    }
    return *passes;
}
