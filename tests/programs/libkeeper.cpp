// A library that keeps an OpenCL context for its user, in each way that one can.
// build: -lOpenCL
#include "held_context.h"

static HeldContext global;
static cl_context for_finalizer;

__attribute__((destructor)) static void finalize()
{
    if (for_finalizer)
        OK(clReleaseContext(for_finalizer)); // @finalizer-release
}

extern "C" {
void keep_in_global()
{
    global.context = new_context();
}

void keep_for_finalizer()
{
    for_finalizer = new_context();
}

void keep_in_early_local()
{
    static HeldContext local;
    local.context = new_context();
}

void keep_in_late_local()
{
    static HeldContext local{new_context()};
}

void keep_until_told()
{
    keep_in_global();
    global.release();
}

void keep_for_ever()
{
    new_context();
}
}
