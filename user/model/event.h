/* All that the model and the checks ever learn. They read neither the clock nor /proc, so a live run,
 * a recording and a unit test are judged alike. An event holds none of the target's raw memory.
 * What it points to is borrowed for the call, except for stacks and modules. */
#pragma once

#include <sys/types.h>

#include "bpf/records.h"
#include "stack/catalog.h"

/* Recordings store the numbers of every enum here: add at the end. */
enum event_type {
    EVENT_HOST, /* comes first */
    EVENT_TICK, /* only moves the clock on */
    EVENT_START,
    EVENT_EXEC,
    EVENT_COMMAND,
    EVENT_LABEL,
    EVENT_EXIT,
    EVENT_VANISHED, /* the process is no longer traced, and its end was not seen */
    EVENT_LOAD,
    EVENT_PROBES,
    EVENT_LOSS,
    EVENT_GAP,
    EVENT_CALL,
    EVENT_RETURN,
    EVENT_THREAD_START,
    EVENT_THREAD_EXIT,
    EVENT_JOIN_FAILED,
    EVENT_THREAD_SETUP_FAILED,
    EVENT_MEMORY,
    EVENT_SIGNAL,
    EVENT_SIGNAL_ACTION,
    EVENT_GPU_FAULT,
    EVENT_THREAD_FOUND, /* it is older than the attach */
    EVENT_THREADS,      /* a look at all of a process's threads */
    EVENT_HEAP,
    EVENT_TYPE_COUNT,
};

enum process_origin { PROCESS_LAUNCHED, PROCESS_ATTACHED, PROCESS_FORKED, PROCESS_VFORKED };

struct host_event {
    const char *name;
    int64_t wall_clock_offset; /* add to an event's time for nanoseconds since 1970 */
    uint64_t max_map_count;
};

/* For a forked process, the event's stack and tid are those of the fork. */
struct start_event {
    uint32_t origin;
    pid_t parent;
};

struct command_event {
    const char *words; /* each ends in a NUL */
    size_t size;
};

struct label_event {
    const char *name, *value;
};

struct exit_event {
    uint32_t status; /* as wait(2) gives it */
    bool out_of_memory;
    bool limit_is_cgroups;
    uint64_t memory_limit; /* only for an OOM kill; 0 if unknown */
    uint64_t peak_resident_bytes;
};

struct load_event {
    const struct module *module;
    uint64_t bias;
};

/* One API's probes on one file went live, or could not be placed. */
struct probes_event {
    uint64_t module_key;
    uint16_t library; /* names them in call events */
    uint8_t api;
    uint8_t shortfall; /* enum probe_shortfall */
    int32_t error;     /* an errno, or 0 */
};

struct gap_event {
    const char *text;
    bool forgets;      /* what was known of handles and threads may no longer be true */
    bool drops_probes; /* calls count again after the next EVENT_PROBES */
};

struct used_handle {
    uint64_t value;
    uint8_t type;
};

#define CALL_MAX_USED (CALL_MAX_USES + 1 + SPAN_BYTES / 8)

/* For a libc call `handle` is the thread, the start routine, or the exit handler's argument. */
struct call_event {
    uint16_t call, library;
    bool awaits_return;
    bool detached; /* the thread attributes say so */
    bool has_attributes;
    uint64_t sp;
    uint64_t handle, parent, bytes;
    uint64_t target;  /* the exit handler, or the handle that a new one is a view or clone of */
    const char *name; /* the function that is looked up, or NULL */
    const struct used_handle *used;
    size_t used_count;
};

struct return_event {
    uint16_t call, library;
    bool succeeded, has_code;
    int32_t code;
    uint64_t sp;
    uint64_t bytes;    /* to multiply the call's by, where the call reports a pitch; else 0 */
    uint64_t dispatch; /* an address in the driver, a context's alias, or 0 */
    const uint64_t *handles;
    size_t handle_count;
    size_t certain_count; /* those after these may or may not have been created */
};

/* The event's tid is the creator. */
struct thread_start_event {
    pid_t child;
    uint64_t pthread, tid_address;
};

/* Without a stack, a MEMORY_MAP tells of a mapping that is older than the attach. */
struct memory_event {
    uint16_t call;  /* enum memory_call */
    uint16_t facts; /* enum memory_fact */
    int32_t error;  /* an errno, or 0 */
    uint32_t protection, flags, map_count;
    uint64_t start, length;         /* for MEMORY_BREAK, `start` is the new break */
    uint64_t old_start, old_length; /* for MEMORY_REMAP */
};

enum access_kind { ACCESS_UNKNOWN, ACCESS_READ, ACCESS_WRITE, ACCESS_EXECUTE };

struct signal_event {
    int32_t number, code;
    uint8_t access;
    bool handled, has_address;
    bool sent_by_self; /* as raise() and abort() do */
    uint64_t address, ip, sp, tls;
    uint64_t main_stack, main_stack_limit;
    const char *thread_name;
};

struct signal_action_event {
    int32_t number;
    uint64_t old_handler, new_handler;
};

/* ROCm reported a GPU memory fault. */
struct gpu_fault_event {
    uint64_t address;
};

enum wait_kind {
    WAIT_NONE,    /* running, or ready to */
    WAIT_STOPPED, /* by a signal or a debugger */
    WAIT_SYSCALL, /* for input, a child, a signal or the like */
    WAIT_SLEEP,
    WAIT_YIELD,
    WAIT_FUTEX, /* on a word that names no owner */
    WAIT_CONDITION,
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_JOIN,
    WAIT_STDIO,
    WAIT_ONCE,
    WAIT_STATIC_GUARD,
    WAIT_KIND_COUNT,
};

struct thread_look {
    pid_t tid;
    pid_t owner;     /* the thread that it waits for, or 0 */
    bool owner_gone; /* the lock names a thread that does not exist */
    bool has_timeout;
    bool is_loader_lock;
    bool is_elsewhere; /* busy, and neither in a GPU call nor exiting, so its stack was not kept */
    uint8_t wait;      /* enum wait_kind */
    uint64_t address;  /* of the lock or futex word */
    uint64_t run_time; /* unchanged between two looks, it proves that the thread did not run */
    const char *name;
    const char *lock_name; /* the variable that holds the lock, or NULL */
    uint64_t lock_offset;
    const struct stack *stack; /* NULL if it was not worth taking */
};

struct threads_event {
    const struct thread_look *threads; /* oldest first */
    size_t count;
    bool is_dying; /* the kernel is ending the process, or dumping its core */
};

enum heap_news {
    HEAP_RESIDENT,     /* `bytes` are resident, and `other` of them are anonymous or shared memory */
    HEAP_TOUCHED,      /* a page fault at `address` that stands for `bytes` */
    HEAP_ALLOCATED,    /* `other` is the size that HEAP_FREED would give */
    HEAP_FREED,        /* `bytes` is the block's size where the allocator shows it, else 0 */
    HEAP_BURST_BEGINS, /* the allocator's probes are live; for good, if `other` is not 0 */
    HEAP_BURST_ENDS,
    HEAP_BLOCK_CHANGED, /* a sampled block no longer looks as it did */
    HEAP_BLOCK_INTACT,
    HEAP_DISCARDED,  /* the pages of a range were given back */
    HEAP_BLOCK_GONE, /* a sampled block has certainly been freed */
    HEAP_NEWS_COUNT,
};

struct heap_event {
    uint32_t news; /* enum heap_news */
    uint64_t address, bytes, other;
};

struct event {
    enum event_type type;
    pid_t pid, tid;
    uint64_t time;             /* in nanoseconds */
    const struct stack *stack; /* NULL if it has none, or it was lost */
    union {
        struct host_event host;
        struct start_event start;
        uid_t exec_user; /* or NO_SINGLE_USER; it is not recorded */
        struct command_event command;
        struct label_event label;
        struct exit_event exit;
        struct load_event load;
        struct probes_event probes;
        uint64_t lost; /* since the last such event */
        struct gap_event gap;
        struct call_event call;
        struct return_event returned;
        struct thread_start_event thread_start;
        uint64_t join_futex; /* the word that a timed wait gave up on; 0 if a call refused */
        struct memory_event memory;
        struct signal_event signal;
        struct signal_action_event signal_action;
        struct gpu_fault_event gpu_fault;
        struct threads_event threads;
        struct heap_event heap;
    };
};

static inline uint64_t memory_event_end(const struct memory_event *call)
{
    const uint64_t page = 4096;
    uint64_t end = (call->start + call->length + page - 1) & ~(page - 1);

    return end < call->start ? call->start : end;
}
