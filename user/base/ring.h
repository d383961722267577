/* Reads a BPF ring buffer. Unlike libbpf's reader it needs no bpf(2) call, which an unprivileged
 * process may be refused, and it stops at a bound, so that a busy target cannot keep it for ever. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ring {
    int fd; /* borrowed; poll it */
    size_t size;
    uint64_t *consumed;
    const uint64_t *produced;
    const uint8_t *data;
};

typedef void ring_visitor(const void *record, size_t size, void *context);

int ring_map(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

/* Where the next record will be written. */
uint64_t ring_end(const struct ring *ring);

/* Visits the records before `end`. Returns false if it stopped at one that is still being written. */
bool ring_read(struct ring *ring, uint64_t end, ring_visitor *visit, void *context);
