/* Keeps each traced process's probes in step with its forks, execs and mappings. The target is never
 * held back, so this is a race, and notes among the events say when each probe went live. */
#pragma once

#include <sys/queue.h>

#include "helper/kernel.h"

#define FOLLOW_BUCKETS 1024

struct follower {
    struct kernel *kernel;
    bool no_return_probes, exact_heap;
    bool discovers;
    size_t leaderless;
    char cgroup[4096]; /* that discovery keeps to, or empty */
    bool caller_is_unprivileged;
    LIST_HEAD(, followed) buckets[FOLLOW_BUCKETS];
};

/* Each returns 0 or -errno. */
int follow_launch(struct follower *follower, pid_t pid);
int follow_attach(struct follower *follower, pid_t pid, bool was_discovered);
int follow_expect(struct follower *follower, pid_t pid, const char *program, const char *library_path,
                  const char *preload);

/* A ring_visitor for the notices. */
void follow_notice(const void *record, size_t size, void *follower);

/* Forgets processes whose exit notice was lost. */
void follow_sweep(struct follower *follower);
void follow_stop(struct follower *follower);
