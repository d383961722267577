#include "helper/burst.h"

#include <errno.h>

#include "base/util.h"

int burst_begin(struct followed *process)
{
    struct kernel *kernel = process->follower->kernel;
    struct burst last = kernel_read_burst(kernel, process->pid);
    uint64_t now = monotonic_ns();

    /* Classic probes take most of a second to remove, and would stall the target meanwhile. */
    if (kernel->method == PROBES_CLASSIC || !process->with_returns || process->follower->exact_heap)
        return -ENOTSUP;
    if (process->is_in_burst || now < last.start + last.calls * BURST_NS_PER_CALL)
        return -EAGAIN;
    int error = kernel_write_burst(kernel, process->pid, &(struct burst){.start = now})
                    ?: kernel_note(kernel, process->pid, NOTE_BURST_BEGINS, NULL);
    process->is_in_burst = !error;
    for (size_t i = 0; i < process->count && !error; i++)
        if (process->placements[i].api == API_HEAP && process->placements[i].mapped)
            error = followed_place_links(process, &process->placements[i]);
    if (error)
        burst_end(process);
    return error;
}

void burst_end(struct followed *process)
{
    if (!process->is_in_burst)
        return;
    process->is_in_burst = false;
    for (size_t i = 0; i < process->count; i++)
        if (process->placements[i].api == API_HEAP)
            links_close_later(&process->placements[i].links);
    kernel_note(process->follower->kernel, process->pid, NOTE_BURST_ENDS, NULL);
}
