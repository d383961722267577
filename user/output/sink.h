/* Where a stream of output goes. The file is asked for only once there is something to write, so a run
 * that fails to start leaves an older one alone. */
#pragma once

#include <stdio.h>

struct sink {
    FILE *(*file)(void *context);
    void *context;
};
