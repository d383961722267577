/* Loads a library that only its own RUNPATH leads to: dlopen finds its caller by the return address. */
// build: -Wl,--enable-new-dtags,-rpath,'$ORIGIN/private'
#include <dlfcn.h>

#include "common.h"

void plugin_start(void)
{
    say(dlopen("libprivate.so", RTLD_NOW) ? "ok" : dlerror());
}
