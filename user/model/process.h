/* All that is known of one process. */
#pragma once

#include "model/coverage.h"
#include "model/regions.h"
#include "model/threads.h"
#include "stack/layout.h"

#define RECENT_EVENTS 6
#define MAX_UNLOADED 32
#define MAX_EXIT_STEPS 64
#define FAULT_SIGNALS 12 /* SIGSEGV is the highest */

struct model_limits {
    size_t handles;  /* live ones, in each process */
    size_t released; /* remembered, in each process */
};

struct runtime {
    struct deed first_call;   /* or the loading of its driver; its time is 0 until then */
    struct deed inherited_by; /* the fork, if an ancestor had started it */
    bool calls_were_missed;
    bool captures_graphs;
    unsigned starts;
    struct deed shut_down;   /* the last shutdown, until it starts again */
    uint32_t bypassed_types; /* a bit for each type that a looked-up function may create unseen */
};

/* Consecutive exit handlers or finalizers of one module. */
struct exit_step {
    const struct module *module;
    uint64_t time, handlers;
    bool is_finalizer;
};

struct teardown {
    struct deed exit_call;        /* its time is 0 until exit() is called */
    const struct module *running; /* whose handler the exiting thread is in */
    uint64_t last_handler;        /* the address of the exit handler that began last, or 0 */
    uint64_t last_handler_time;   /* of that, or of a later finalizer */
    size_t step_count;
    struct exit_step steps[MAX_EXIT_STEPS];
    GPtrArray *torn_down; /* the runtime modules whose own handlers have begun */
};

struct unloaded {
    struct loaded loaded;
    struct deed deed;
};

struct recent_event {
    struct deed deed;
    const char *what;
    uint64_t value;
    bool failed;
};

/* What an exec replaces. */
struct image {
    struct layout layout;
    struct regions regions;
    struct runtime runtimes[GPU_API_COUNT];
    struct teardown teardown;
    struct deed gpu_fault;
    uint64_t gpu_fault_address;
    struct deed signal_handlers[FAULT_SIGNALS];
    size_t unloaded_count, recent_count; /* ever; the arrays hold the latest */
    struct unloaded unloaded[MAX_UNLOADED];
    struct recent_event recent[RECENT_EVENTS];
};

enum process_state_kind { PROCESS_RUNNING, PROCESS_EXITED, PROCESS_VANISHED };

struct process {
    pid_t pid, ppid;
    enum process_origin origin;
    enum process_state_kind state;
    uint64_t start_time, end_time;
    struct exit_event end;
    GPtrArray *command;
    GTree *labels;            /* from name to value */
    GPtrArray *modules;       /* all that it ever mapped */
    uint64_t resident_bytes;  /* at the last look */
    uint64_t threads_running; /* beside the first, as of its end */
    unsigned idle_apis;       /* as of its end */
    struct model_limits limits;
    struct coverage coverage;
    struct handles handles;
    struct threads threads;
    struct image *image; /* NULL once it has ended */
};

/* `parent` may be NULL. */
struct process *process_new(const struct event *start, const struct process *parent,
                            struct model_limits limits);
void process_free(struct process *process);

/* False for a call that must not count: its library is only half probed, or a runtime is merely
 * passing on a call that has been seen already. */
bool process_admits(const struct process *process, const struct event *event);

void process_apply(struct process *process, const struct event *event);

/* Frees all but what a report needs. */
void process_retire(struct process *process);

const char *process_name(const struct process *process);
uint64_t process_threads_running(const struct process *process);

/* The caller frees the array. */
GPtrArray *process_gaps(const struct process *process);

void process_remember(struct process *process, struct recent_event recent);

static inline struct deed deed_of(const struct event *event)
{
    return (struct deed){event->stack, event->time, event->tid};
}
