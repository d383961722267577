#include "helper/closer.h"

#include <pthread.h>
#include <sched.h>

#include "base/util.h"

#define MAX_THREADS 128
#define QUEUE_SIZE 8192
#define QUIET_NS (500 * NS_PER_MS)
#define THREAD_STACK_BYTES (64 << 10)

static struct {
    pthread_mutex_t lock;
    pthread_cond_t added, closed;
    int queue[QUEUE_SIZE];
    size_t first, waiting, closing, threads;
    uint64_t quiet_from;
} closer = {
    .lock = PTHREAD_MUTEX_INITIALIZER, .added = PTHREAD_COND_INITIALIZER, .closed = PTHREAD_COND_INITIALIZER};

static int next_link(void)
{
    for (;;) {
        uint64_t from = closer.quiet_from;
        if (!closer.waiting)
            pthread_cond_wait(&closer.added, &closer.lock);
        else if (closer.waiting < QUEUE_SIZE / 2 && monotonic_ns() < from)
            pthread_cond_clockwait(
                &closer.added, &closer.lock, CLOCK_MONOTONIC,
                &(struct timespec){(time_t)(from / NS_PER_SECOND), (long)(from % NS_PER_SECOND)});
        else
            break;
    }
    closer.waiting--;
    return closer.queue[closer.first++ % QUEUE_SIZE];
}

static void *close_links(UNUSED void *argument)
{
    pthread_mutex_lock(&closer.lock);
    for (;;) {
        int fd = next_link();
        closer.closing++;
        pthread_mutex_unlock(&closer.lock);
        close(fd);
        pthread_mutex_lock(&closer.lock);
        closer.closing--;
        pthread_cond_broadcast(&closer.closed);
    }
    return NULL;
}

/* Classic links close one after another whatever we do, and more threads would only keep their lock
 * from the next gputrace. */
static void add_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;

    if (closer.threads >= (closer.quiet_from ? 1 : MAX_THREADS) || pthread_attr_init(&attributes))
        return;
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    /* At our own priority, since a burst of probes slows the target until its link is closed. */
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
    pthread_attr_setschedparam(&attributes, &(struct sched_param){.sched_priority = 1});
    int error = pthread_create(&thread, &attributes, close_links, NULL);
    pthread_attr_setinheritsched(&attributes, PTHREAD_INHERIT_SCHED);
    closer.threads += !error || !pthread_create(&thread, &attributes, close_links, NULL);
    pthread_attr_destroy(&attributes);
}

void closer_add(int fd)
{
    pthread_mutex_lock(&closer.lock);
    if (closer.waiting + closer.closing >= closer.threads)
        add_thread();
    bool queued = closer.threads && closer.waiting < QUEUE_SIZE;
    if (queued) {
        closer.queue[(closer.first + closer.waiting++) % QUEUE_SIZE] = fd;
        pthread_cond_signal(&closer.added);
    }
    pthread_mutex_unlock(&closer.lock);
    if (!queued)
        close(fd);
}

void closer_hold_off(void)
{
    pthread_mutex_lock(&closer.lock);
    closer.quiet_from = monotonic_ns() + QUIET_NS;
    pthread_mutex_unlock(&closer.lock);
}

void closer_hurry(void)
{
    pthread_mutex_lock(&closer.lock);
    closer.quiet_from = MIN(closer.quiet_from, 1);
    pthread_cond_broadcast(&closer.added);
    pthread_mutex_unlock(&closer.lock);
}

void closer_drain(void)
{
    closer_hurry();
    pthread_mutex_lock(&closer.lock);
    while (closer.waiting || closer.closing)
        pthread_cond_wait(&closer.closed, &closer.lock);
    pthread_mutex_unlock(&closer.lock);
}
