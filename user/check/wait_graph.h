/* Who waits for whom in one process, and since when. */
#pragma once

#include "check/wait_words.h"
#include "model/process.h"

struct waiting {
    struct thread_look look; /* owns its strings; `stack` is the last that was taken */
    bool stack_is_fresh;
    uint64_t round;
    guint rank; /* its place in `sorted` */

    uint64_t frozen_since; /* it has not run since; 0 if it just has */
    uint64_t edge_since;   /* it has been found in the same wait, for the same owner, since */
    unsigned edge_looks;
    unsigned missed_looks; /* in a row, at which a signal had drawn it out of its deadlock */
    uint64_t input_time;   /* when it was last found waiting for the outside world */

    const struct place *gpu_caller; /* the call into a GPU runtime that it is in, or NULL */
    const char *gpu_call;           /* its name, or NULL */
    uint64_t gpu_since;             /* it is proven not to have left that call since; else 0 */
    uint64_t gpu_entry_time;
    uint64_t gpu_losses;
    uint64_t exiting_since; /* it has been in one exit handler since; else 0 */

    struct waiting *next; /* whom it waits for */
    struct waiting *root; /* where its chain ends, or the oldest thread of the cycle that it ends in */
    bool in_cycle;
    bool in_deadlock; /* as a part of it, and not only behind it */
    const struct waiting *visitor;
};

struct wait_graph {
    GHashTable *threads; /* by tid */
    GPtrArray *sorted;   /* oldest first */
    uint64_t round, time;
    uint64_t resumed; /* no clock starts before this, when the process was last known to be stopped */
};

void wait_graph_init(struct wait_graph *graph);
void wait_graph_clear(struct wait_graph *graph);

/* Returns false if the process is stopped, which proves nothing and restarts every clock. */
bool wait_graph_update(struct wait_graph *graph, const struct process *process, const struct event *event);

struct waiting *wait_graph_find(const struct wait_graph *graph, pid_t tid);

/* The same for two deadlocks whose threads have the same stacks. */
uint64_t wait_graph_signature(const struct waiting *root);

/* The destructor or exit handler that a stack is in, or NULL. */
const struct place *stack_exit_handler(const struct stack *stack);
