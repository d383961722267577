/* Places uprobes for one process, and takes them away off everybody's clock. */
#pragma once

#include <sys/types.h>

#include "helper/kernel.h"
#include "helper/plan.h"

/* Open links. Closing them removes the probes. */
struct links {
    size_t count;
    int *fds;
};

struct probe_target {
    pid_t pid;
    int file;
    uint16_t library;
    bool with_returns;
};

/* Returns 0, or -errno with no probe left in place. */
int links_place(struct links *links, const struct kernel *kernel, const struct plan *plan,
                const struct probe_target *target);

/* Closing a link waits some 100 ms for the kernel, so other threads do it. */
void links_close_later(struct links *links);

struct multi_link {
    int program, attach_type;
    const char *path;
    const uint64_t *offsets, *cookies;
    uint32_t count;
    bool on_return;
    pid_t pid;
};

/* Returns the link's descriptor, or -errno. */
int links_create_multi(const struct multi_link *link);
