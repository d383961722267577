#include "helper/followed.h"

#include <errno.h>

#include "base/util.h"
#include "helper/burst.h"
#include "helper/closer.h"

#define MAX_PLACEMENTS 64

struct followed *followed_find(struct follower *follower, pid_t pid)
{
    struct followed *process = LIST_FIRST(&follower->buckets[(unsigned)pid % FOLLOW_BUCKETS]);

    while (process && process->pid != pid)
        process = LIST_NEXT(process, in_bucket);
    return process;
}

static void tell_blindness(const struct followed *process, enum blindness why)
{
    kernel_note(process->follower->kernel, process->pid, NOTE_BLIND, (uint64_t[NOTE_VALUES]){why});
}

/* Closing a link takes its breakpoints out of every process that no other link claims, and a link
 * claims a process through its first thread. */
static void give_up_on_leaderless(struct follower *follower)
{
    for (size_t i = 0; i < FOLLOW_BUCKETS && follower->leaderless; i++) {
        for (struct followed *process = LIST_FIRST(&follower->buckets[i]); process;
             process = LIST_NEXT(process, in_bucket)) {
            if (process->is_leaderless)
                tell_blindness(process, BLIND_AFTER_LEADER_EXIT);
            follower->leaderless -= process->is_leaderless;
            process->is_leaderless = false;
        }
    }
}

void followed_lose_leader(struct followed *process)
{
    process->is_leaderless = true;
    process->follower->leaderless++;
    if (process->follower->kernel->method == PROBES_CLASSIC)
        give_up_on_leaderless(process->follower);
    else
        tell_blindness(process, BLIND_TO_NEW_LIBRARIES);
}

void followed_forget(struct followed *process)
{
    if (!process)
        return;
    process->follower->leaderless -= process->is_leaderless;
    process->is_leaderless = false;
    give_up_on_leaderless(process->follower);
    for (size_t i = 0; i < process->count; i++) {
        links_close_later(&process->placements[i].links);
        process->placements[i].file->users--;
    }
    kernel_write_burst(process->follower->kernel, process->pid, NULL);
    LIST_REMOVE(process, in_bucket);
    free(process->placements);
    free(process);
}

struct followed *followed_add(struct follower *follower, pid_t pid, bool with_returns)
{
    struct followed *process = malloc(sizeof(*process));

    followed_forget(followed_find(follower, pid));
    if (!process)
        return NULL;
    *process = (struct followed){.follower = follower, .pid = pid, .with_returns = with_returns};
    LIST_INSERT_HEAD(&follower->buckets[(unsigned)pid % FOLLOW_BUCKETS], process, in_bucket);
    return process;
}

int followed_place_links(struct followed *process, struct placement *placement)
{
    struct kernel *kernel = process->follower->kernel;
    const struct plan *plan = placement->file->plans[placement->api];
    struct probe_target target = {process->pid, placement->file->fd, ++process->libraries_named,
                                  process->with_returns};

    /* The kernel drops a process from the map before its PID can be given to another. */
    if (process->is_emulated || !kernel_has_process(kernel, process->pid))
        return -ESRCH;
    return plan ? links_place(&placement->links, kernel, plan, &target) : -ENOMEM;
}

static void set_probes(struct followed *process, struct placement *placement)
{
    struct kernel *kernel = process->follower->kernel;
    const struct plan *plan = placement->file->plans[placement->api];

    if (placement->api == API_HEAP) {
        if (!process->follower->exact_heap)
            return;
        if (process->with_returns && !followed_place_links(process, placement))
            kernel_note(kernel, process->pid, NOTE_BURST_BEGINS, (uint64_t[NOTE_VALUES]){true});
        else
            tell_blindness(process, BLIND_TO_HEAP);
        return;
    }
    int error = followed_place_links(process, placement);
    if (error == -ESRCH)
        return;
    uint64_t values[NOTE_VALUES] = {process->libraries_named, placement->api, placement->file->key,
                                    (uint64_t)-error};
    if (!error && !process->with_returns && placement->api != API_LIBC)
        values[3] |= PROBED_WITHOUT_RETURNS;
    if (!error && plan->has_exit && !plan->has_exit_handlers)
        values[3] |= PROBED_WITHOUT_EXIT_HANDLERS;
    kernel_note(kernel, process->pid, error ? NOTE_UNPROBED : NOTE_PROBED, values);
}

void followed_place(struct followed *process, struct known_file *file, enum api_id api, bool mapped)
{
    for (size_t i = 0; i < process->count; i++) {
        if (process->placements[i].file == file && process->placements[i].api == api) {
            process->placements[i].mapped |= mapped;
            return;
        }
    }
    struct placement *larger = process->count < MAX_PLACEMENTS
                                   ? reallocarray(process->placements, process->count + 1, sizeof(*larger))
                                   : NULL;
    if (!larger)
        return;
    process->placements = larger;
    larger[process->count] = (struct placement){.file = file, .api = api, .mapped = mapped};
    file->users++;
    set_probes(process, &larger[process->count++]);
}

bool followed_maps_opencl_loader(const struct followed *process)
{
    for (size_t i = 0; i < process->count; i++) {
        const struct placement *placement = &process->placements[i];
        if (placement->mapped && placement->api == API_OPENCL &&
            !(placement->file->roles & ROLE_OPENCL_DRIVER))
            return true;
    }
    return false;
}

void followed_place_file(struct followed *process, struct known_file *file, bool mapped)
{
    /* Some drivers export the API too. Behind a loader, their calls have been seen already. */
    if (!file || (file->roles & ROLE_OPENCL_DRIVER && followed_maps_opencl_loader(process)))
        return;
    for (enum api_id api = 0; api < API_COUNT; api++)
        if (file->roles & 1u << api)
            followed_place(process, file, api, mapped);
}

void followed_spare_emulator(struct followed *process)
{
    burst_end(process);
    process->is_emulated = true;
    for (size_t i = 0; i < process->count; i++)
        links_close_later(&process->placements[i].links);
    tell_blindness(process, BLIND_UNDER_EMULATOR);
    closer_hurry();
}

void followed_replace_probes(struct followed *process, enum blindness why)
{
    burst_end(process);
    tell_blindness(process, why);
    for (size_t i = 0; i < process->count; i++)
        links_close_later(&process->placements[i].links);
    if (why == BLIND_TO_RETURNS)
        closer_drain();
    for (size_t i = 0; i < process->count; i++)
        set_probes(process, &process->placements[i]);
}
