/* A library for stacks.c to load. */
#include "common.h"

void plugin_start(void)
{
    leak_thread(); // @in-plugin
}
