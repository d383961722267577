#include "helper/burst.h"

#include <errno.h>

#include "base/util.h"

#define SHORT_BURSTS_NS (60 * NS_PER_SECOND)

/* Where a round is too long for any burst, short ones are better, as they come more often. The one long
 * burst in a minute is then not waited for. */
static bool is_paid_for(struct followed *process, struct burst last, uint64_t now)
{
    if (last.state == BURST_OVERRAN) {
        process->short_bursts_until = last.start + SHORT_BURSTS_NS;
        last.calls -= MIN(last.calls, BURST_LONG_CALLS - BURST_CALLS);
    }
    return now >= last.start + last.calls * BURST_NS_PER_CALL;
}

static int place_probes(struct followed *process)
{
    int error = 0;

    for (size_t i = 0; i < process->count && !error; i++)
        if (process->placements[i].api == API_HEAP && process->placements[i].mapped)
            error = followed_place_links(process, &process->placements[i]);
    return error;
}

/* Not before all probes are in place, or the burst could see malloc without free. */
static int open_burst(struct followed *process, struct burst last)
{
    struct kernel *kernel = process->follower->kernel;
    struct burst burst = kernel_read_burst(kernel, process->pid);

    burst.state = BURST_OPEN;
    burst.last_call = monotonic_ns();
    burst.longest_pause = last.longest_pause / 2; /* this one meets only the rest of its first pause */
    burst.may_be_long = burst.start >= process->short_bursts_until;
    return kernel_write_burst(kernel, process->pid, &burst);
}

int burst_begin(struct followed *process)
{
    struct kernel *kernel = process->follower->kernel;
    struct burst last = kernel_read_burst(kernel, process->pid);
    uint64_t now = monotonic_ns();

    /* Classic probes take most of a second to remove, and would stall the target meanwhile. */
    if (kernel->method == PROBES_CLASSIC || !process->with_returns || process->follower->exact_heap)
        return -ENOTSUP;
    if (process->is_in_burst || !is_paid_for(process, last, now))
        return -EAGAIN;
    int error = kernel_write_burst(kernel, process->pid, &(struct burst){.start = now, .state = BURST_ARMING})
                    ?: kernel_note(kernel, process->pid, NOTE_BURST_BEGINS, NULL);
    process->is_in_burst = !error;
    error = error ?: place_probes(process) ?: open_burst(process, last);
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
