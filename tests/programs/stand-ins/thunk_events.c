/* Events. Without them the runtime's own thread would spin. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "thunk.h"

struct event {
    HsaEvent public;
    bool manual_reset, is_set;
    unsigned wakeups_seen;
};

/* Two threads may wait on one event, and only one of them consumes it. The other looks again this soon. */
enum { LONGEST_WAIT_MS = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned wakeups;
static HsaEvent *memory_event;

HSAKMT_STATUS hsaKmtCreateEvent(HsaEventDescriptor *descriptor, bool manual_reset, bool is_set,
                                HsaEvent **out)
{
    static HSAuint32 last_id;
    struct event *event = calloc(1, sizeof(*event));
    if (!event)
        return HSAKMT_STATUS_NO_MEMORY;
    event->public.EventId = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
    event->public.EventData.EventType = descriptor->EventType;
    event->manual_reset = manual_reset;
    event->is_set = is_set;
    *out = &event->public;
    if (descriptor->EventType == HSA_EVENTTYPE_MEMORY)
        memory_event = *out;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtDestroyEvent(HsaEvent *event)
{
    if (!event)
        return HSAKMT_STATUS_INVALID_HANDLE;
    free(event);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtSetEvent(HsaEvent *event)
{
    if (!event)
        return HSAKMT_STATUS_INVALID_HANDLE;
    pthread_mutex_lock(&lock);
    ((struct event *)event)->is_set = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

void hsaKmtStandInMemoryFault(const void *address)
{
    HsaMemoryAccessFault *fault = &memory_event->EventData.EventData.MemoryAccessFault;

    fault->NodeId = 1;
    fault->VirtualAddress = (HSAuint64)address & ~0xfffULL;
    fault->Failure.NotPresent = 1;
    __atomic_store_n(&fault->Flags, HSA_EVENTID_MEMORY_FATAL_PROCESS, __ATOMIC_RELEASE);
    hsaKmtSetEvent(memory_event);
}

void thunk_wake_all(void)
{
    pthread_mutex_lock(&lock);
    wakeups++;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static bool consume_any(HsaEvent **events, HSAuint32 count)
{
    bool found = false;
    for (HSAuint32 i = 0; i < count; i++) {
        struct event *event = (struct event *)events[i];
        if (event && (event->is_set || event->wakeups_seen != wakeups)) {
            event->is_set &= event->manual_reset;
            event->wakeups_seen = wakeups;
            found = true;
        }
    }
    return found;
}

HSAKMT_STATUS hsaKmtWaitOnMultipleEvents(HsaEvent *events[], HSAuint32 count, bool all, HSAuint32 ms)
{
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    long ns = end.tv_nsec + (ms < LONGEST_WAIT_MS ? ms : LONGEST_WAIT_MS) * 1000000L;
    end.tv_sec += ns / 1000000000;
    end.tv_nsec = ns % 1000000000;

    HSAKMT_STATUS status = SUCCESS;
    pthread_mutex_lock(&lock);
    while (status == SUCCESS && !consume_any(events, count)) {
        if (pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &end) == ETIMEDOUT)
            status = HSAKMT_STATUS_WAIT_TIMEOUT;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

HSAKMT_STATUS hsaKmtWaitOnEvent(HsaEvent *event, HSAuint32 ms)
{
    return hsaKmtWaitOnMultipleEvents(&event, 1, false, ms);
}

/* ROCm 6 calls these two instead. */
HSAKMT_STATUS hsaKmtWaitOnEvent_Ext(HsaEvent *event, HSAuint32 ms, uint64_t *age)
{
    return hsaKmtWaitOnEvent(event, ms);
}

HSAKMT_STATUS hsaKmtWaitOnMultipleEvents_Ext(HsaEvent *events[], HSAuint32 count, bool all, HSAuint32 ms,
                                             uint64_t *age)
{
    return hsaKmtWaitOnMultipleEvents(events, count, all, ms);
}
