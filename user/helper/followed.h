/* One traced process and the probes that the helper holds for it. */
#pragma once

#include "helper/files.h"
#include "helper/follow.h"
#include "helper/links.h"

/* One API's probes on one file. */
struct placement {
    struct known_file *file;
    enum api_id api;
    bool mapped;
    struct links links;
};

struct followed {
    LIST_ENTRY(followed) in_bucket;
    struct follower *follower;
    pid_t pid;
    bool with_returns;
    bool maps_driver, may_probe_drivers; /* while attaching */
    bool is_in_burst;
    bool is_emulated;   /* it gets no probes, nor do its children */
    bool is_leaderless; /* its probes stay, but the kernel would not put them back */
    uint16_t libraries_named;
    uint64_t short_bursts_until;
    size_t count;
    struct placement *placements;
};

/* NULL if it is not traced. */
struct followed *followed_find(struct follower *follower, pid_t pid);

/* Returns 0 or -errno, and tells nobody. */
int followed_place_links(struct followed *process, struct placement *placement);

/* Replaces any other with that PID. NULL if memory ran out. */
struct followed *followed_add(struct follower *follower, pid_t pid, bool with_returns);

/* Takes NULL. */
void followed_forget(struct followed *process);

/* Each places the probes unless they are there, and tells gputrace. `file` may be NULL in the second. */
void followed_place(struct followed *process, struct known_file *file, enum api_id api, bool mapped);
void followed_place_file(struct followed *process, struct known_file *file, bool mapped);

bool followed_maps_opencl_loader(const struct followed *process);

/* Each tells gputrace what it can no longer see. */
void followed_replace_probes(struct followed *process, enum blindness why);
void followed_spare_emulator(struct followed *process);
void followed_lose_leader(struct followed *process);
