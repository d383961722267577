#include "base/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/mman.h>

#include "base/util.h"
#include "bpf/records.h"

/* The layout is in the kernel's Documentation/bpf/ringbuf.rst: a page for each position, then the
 * data twice over, so that no record wraps. Of the second copy only a record's length is needed. */
static size_t mapped_bytes(size_t size)
{
    const size_t longest_record = 2 * (size_t)STACK_MAX_BYTES;

    return (size_t)getpagesize() + size + MIN(size, longest_record);
}

int ring_map(struct ring *ring, int fd, size_t size)
{
    size_t page = (size_t)getpagesize();
    void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (consumer == MAP_FAILED)
        return -errno;
    void *producer = mmap(NULL, mapped_bytes(size), PROT_READ, MAP_SHARED, fd, (off_t)page);
    if (producer == MAP_FAILED) {
        int error = -errno;
        munmap(consumer, page);
        return error;
    }
    *ring = (struct ring){fd, size, consumer, producer, (const uint8_t *)producer + page};
    return 0;
}

void ring_unmap(struct ring *ring)
{
    size_t page = (size_t)getpagesize();

    if (!ring->data)
        return;
    munmap(ring->consumed, page);
    munmap((void *)ring->produced, mapped_bytes(ring->size));
    ring->data = NULL;
}

uint64_t ring_end(const struct ring *ring)
{
    return __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
}

bool ring_read(struct ring *ring, uint64_t end, ring_visitor *visit, void *context)
{
    /* Every probe reads the position, so each store to it costs the target a cache miss. */
    const uint64_t publish_every = 16 << 10;
    uint64_t at = *ring->consumed;

    for (uint64_t published = at; at < end;) {
        const uint8_t *header = ring->data + (at & (ring->size - 1));
        uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
        if (length & BPF_RINGBUF_BUSY_BIT)
            break;
        if (!(length & BPF_RINGBUF_DISCARD_BIT))
            visit(header + BPF_RINGBUF_HDR_SZ, length, context);
        at += roundup((length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT) + BPF_RINGBUF_HDR_SZ, 8);
        if (at - published >= publish_every)
            __atomic_store_n(ring->consumed, published = at, __ATOMIC_RELEASE);
    }
    __atomic_store_n(ring->consumed, at, __ATOMIC_RELEASE);
    return at >= end;
}
