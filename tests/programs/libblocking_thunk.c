/* Preloaded, it sleeps for as long as ROCm asks, as the kernel does when the GPU never answers.
 * The stand-in thunk wakes every few milliseconds instead. */
#include <stdint.h>

#include "common.h"

enum { HSAKMT_STATUS_WAIT_TIMEOUT = 31 };

int hsaKmtWaitOnEvent(void *event, uint32_t ms)
{
    nap_ms(ms);
    return HSAKMT_STATUS_WAIT_TIMEOUT;
}
