#include "export/spool.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#define MAX_WAITING_BYTES (16 << 20)
#define DRAIN_MS 3000

struct spool {
    GThreadPool *thread;
    spool_writer *writer;
    void *context;
    GDestroyNotify free_context;
    atomic_size_t waiting_bytes;
    _Atomic uint64_t losses;
};

static void deliver(void *item, void *context)
{
    g_autofree struct parcel *parcel = item;
    struct spool *spool = context;

    spool->losses += !spool->writer(spool->context, parcel);
    spool->waiting_bytes -= g_bytes_get_size(parcel->text);
    g_bytes_unref(parcel->text);
}

struct spool *spool_new(spool_writer *writer, void *context, GDestroyNotify free_context)
{
    struct spool *spool = g_new0(struct spool, 1);

    spool->writer = writer;
    spool->context = context;
    spool->free_context = free_context;
    spool->thread = g_thread_pool_new(deliver, spool, 1, true, NULL);
    return spool;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    for (int waited = 0; spool->waiting_bytes && waited < DRAIN_MS; waited++)
        g_usleep(G_TIME_SPAN_MILLISECOND);
    if (spool->waiting_bytes)
        return;
    g_thread_pool_free(spool->thread, false, true);
    if (spool->free_context)
        spool->free_context(spool->context);
    g_free(spool);
}

void spool_add(struct spool *spool, struct parcel parcel)
{
    if (spool->waiting_bytes >= MAX_WAITING_BYTES) {
        spool->losses++;
        g_bytes_unref(parcel.text);
        return;
    }
    spool->waiting_bytes += g_bytes_get_size(parcel.text);
    g_thread_pool_push(spool->thread, g_memdup2(&parcel, sizeof(parcel)), NULL);
}

uint64_t spool_losses(const struct spool *spool)
{
    return spool ? spool->losses : 0;
}

int write_whole(int fd, GBytes *text)
{
    size_t size;
    const char *bytes = g_bytes_get_data(text, &size);

    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}
