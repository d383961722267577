/* What the BPF programs and user space share: ring records, map values and attach cookies. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

enum record_type {
    RECORD_STACK,
    RECORD_ENTRY,
    RECORD_RETURN,
    RECORD_ARRAY,
    RECORD_REFUSAL,
    RECORD_THREAD_START,
    RECORD_THREAD_EXIT,
    RECORD_WAIT_TIMEOUT,
    RECORD_THREAD_SETUP_FAILED,
    RECORD_FORK,
    RECORD_EXEC,
    RECORD_EXIT,
    RECORD_MAPPING,
    RECORD_MEMORY_CALL,
    RECORD_SIGNAL,
    RECORD_SIGNAL_ACTION,
    RECORD_SECCOMP,
    RECORD_LEADER_EXIT,
    RECORD_GPU_FAULT,
    RECORD_TOUCH,
    RECORD_DISCARD,
    RECORD_BURST_SPENT,
    RECORD_NOTE,
    RECORD_TYPE_COUNT,
};

#define STACK_NONE 0u
#define STACK_JUST_COPIED 0xffffffffu /* it is the thread's last RECORD_STACK */

/* PIDs are those of gputrace's own PID namespace. */
struct record {
    __u64 time; /* CLOCK_MONOTONIC */
    __u32 type;
    __u32 pid;
    __u32 tid;
    __u32 stack; /* the id of a stack that user space already unwound, or one of STACK_* */
    __u64 lost;  /* how many of this process's records have been dropped so far */
};

/* A value of the `processes` map. */
struct process_state {
    __u64 lost;
    __u64 epoch; /* changes with the process's code, which retires its known stacks */
    __u32 muted; /* only a privileged exec is watched for, until the right to trace is confirmed */
    __u32 unused;
};

/* Stacks */

/* The registers that unwinding can depend on. */
struct registers {
    __u64 ip, sp, bp, bx, r12, r13, r14, r15;
};

/* A return address that a return probe has swapped for its trampoline. */
struct hijack {
    __u64 slot, original, function;
};

#define MAX_HIJACKS 4
#define STACK_MAX_BYTES (256 * 1024)

struct stack_record {
    struct record head;
    struct registers registers;
    struct hijack hijacks[MAX_HIJACKS];
    __u64 seed; /* names the process, its code, ip, sp and the hijacks */
    __u32 size;
    __u32 shortened; /* less than usual was copied, because the ring is filling */
    __u8 bytes[];    /* from sp up; unreadable pages are zero */
};

/* The words of a stack that decided how it unwound. The same words in the same places unwind the
 * same way, so their hash stands for the stack and spares the copy. */
#define SHAPE_MAX_SLOTS 256
#define SHAPE_WAYS 4

struct stack_shape {
    __u16 count;
    __u16 uses_bp;
    __u16 slots[SHAPE_MAX_SLOTS]; /* in words from sp, ascending */
};

static inline __u64 hash_word(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    hash ^= hash >> 32;
    hash *= 0xd6e8feb86659fd93ULL;
    return hash ^ hash >> 29;
}

/* Calls */

#define CALLS_PER_API 256
#define CALL_IDS (8 * CALLS_PER_API)

/* A cookie's call is an id below CALL_IDS, and these. */
#define CALL_AT_RET 0x8000      /* the probe is on a `ret` instruction */
#define CALL_WITH_RETURN 0x0800 /* a return probe goes with it */
#define CALL_TARGET_SHIFT 12    /* on a call instruction: which of the entry's args holds its target */
#define CALL_TARGET(call) ((call) >> CALL_TARGET_SHIFT & 7)

#define COOKIE(pid, library, call) ((__u64)(pid) << 32 | (__u64)(library) << 16 | (call))
#define COOKIE_PID(cookie) ((__u32)((cookie) >> 32))
#define COOKIE_LIBRARY(cookie) ((__u16)((cookie) >> 16))
#define COOKIE_CALL(cookie) ((__u16)(cookie))

enum { OUT_HANDLE, OUT_STATUS, OUT_BYTES, OUT_COUNT };

#define ENTRY_ARGS 16
#define ENTRY_SPANS 2
#define SPAN_BYTES 256
#define ARRAY_MAX_ENTRIES 2048

/* Memory behind an argument, to read on entry. */
struct span_spec {
    __u8 arg;
    __u8 bytes;     /* 0 with no count_arg: a string */
    __u8 count_arg; /* a list of that many words */
};

/* What to read for one row of a table. Fields are argument positions, 0 for none. */
struct call_spec {
    __u8 reads_stack_args;
    __u8 skips_stack;
    __u8 reads_dispatch;
    __u8 is_allocator; /* it counts against a burst, and args[0] gets the word before its first argument */
    __u8 handle_is_optional; /* without a pointer for it, the return is of no interest */
    struct span_spec spans[ENTRY_SPANS];
    __u8 outs[OUT_COUNT];
    __u8 array, array_capacity, array_filled;
};

struct entry_record {
    struct record head;
    __u16 call, library;
    __u16 span_sizes[ENTRY_SPANS];
    __u64 sp;
    __u64 args[ENTRY_ARGS]; /* by position; 0 holds the result register */
    __u64 spans[][SPAN_BYTES / 8];
};

/* Also RECORD_REFUSAL, from a `ret` instruction. */
struct return_record {
    struct record head;
    __u16 call, library;
    __u32 outs_read; /* a bit for each */
    __u64 sp;        /* as it was on entry */
    __u64 result;
    __u64 outs[OUT_COUNT];
    __u64 dispatch; /* the first word behind the result */
};

/* An array that a call fills: sent before its return, and after its entry if the caller does not
 * ask how many entries were filled. */
struct array_record {
    struct record head;
    __u64 sp;
    __u32 count;
    __u16 is_after, count_is_exact;
    __u64 entries[ARRAY_MAX_ENTRIES];
};

/* Threads and processes */

/* Also RECORD_THREAD_EXIT, RECORD_WAIT_TIMEOUT, RECORD_THREAD_SETUP_FAILED, RECORD_SECCOMP and
 * RECORD_LEADER_EXIT, which fill only what they know. */
struct thread_record {
    struct record head;
    __u32 child, unused;
    __u64 tls;         /* glibc's pthread_t */
    __u64 tid_address; /* the futex word that a join waits on */
};

struct fork_record {
    struct record head;
    __u32 child;
    __u16 shares_memory;
    __u16 untraced; /* the table of processes is full */
};

#define EXEC_AUXV_WORDS 44
#define EXEC_ARG_BYTES 4096
#define NO_SINGLE_USER 0xffffffffu

/* The RECORD_MAPPING of the new program follows. */
struct exec_record {
    struct record head;
    __u16 by_other_thread;
    __u16 privileged; /* the caller may not trace the new program, and tracing has stopped */
    __u32 arg_bytes;
    __u32 user, unused; /* NO_SINGLE_USER if its real, effective and saved IDs differ */
    __u64 auxv[EXEC_AUXV_WORDS];
    char args[EXEC_ARG_BYTES];
};

struct exit_record {
    struct record head;
    __u32 status; /* as wait(2) gives it */
    __u32 out_of_memory;
    __u64 peak_resident_pages;
};

#define MAPPING_PATH_BYTES 2048
#define NAME_BYTES 256

/* A file was mapped as code. */
struct mapping_record {
    struct record head;
    __u64 start, length, offset;
    __u64 inode, size;
    __u32 device;
    __u16 is_program; /* the kernel mapped it at exec, and `start` is not known */
    __u16 path_bytes;
    char path[MAPPING_PATH_BYTES + NAME_BYTES]; /* its names from last to first, each with a NUL */
};

static inline __u64 mapped_file_hash(__u32 device, __u64 inode, __u64 size)
{
    return hash_word(hash_word(hash_word(0, device), inode), size);
}

enum memory_call {
    MEMORY_MAP,
    MEMORY_UNMAP,
    MEMORY_REMAP,
    MEMORY_PROTECT,
    MEMORY_PKEY_PROTECT,
    MEMORY_BREAK
};

enum memory_fact {
    MEMORY_REFUSED_BY_SECCOMP = 1 << 0,
    MEMORY_DENIES_WRITE_EXECUTE = 1 << 1, /* PR_SET_MDWE */
    MEMORY_OF_FILE = 1 << 2,
    MEMORY_SHARED_READ_ONLY = 1 << 3,
    MEMORY_ON_NOEXEC_MOUNT = 1 << 4,
};

struct memory_record {
    struct record head;
    __u16 call, facts;
    __u32 map_count;
    __u64 args[4];
    __s64 result;
};

/* A fault signal or SIGABRT reached a thread. */
struct signal_record {
    struct record head;
    __s32 number, code;
    __u64 address; /* for a signal that a process sent: its PID, in the low half */
    __u64 handler, ip, sp, tls, main_stack, main_stack_limit;
    __u32 trap, error_code, own_pid, unused;
    char comm[16];
};

struct signal_action_record {
    struct record head;
    __u64 number, old_handler, new_handler;
};

#define GPU_FAULT_PREFIX "Memory access fault by GPU"

/* ROCm's report of a memory-fault event, which it writes to standard error before it aborts. */
struct gpu_fault_record {
    struct record head;
    char text[128];
};

/* Host memory */

#define TOUCH_SAMPLE_BYTES (256 * 1024)

/* RECORD_TOUCH and RECORD_DISCARD. */
struct range_record {
    struct record head;
    __u64 start, length;
};

/* A burst may run this many calls ahead of one call in each BURST_NS_PER_CALL. A probed call costs
 * up to 10 us. */
#define BURST_CALLS 3000
#define BURST_NS_PER_CALL 300000

/* A program that works in rounds is mostly met in its pause, so a burst cut at BURST_CALLS would always
 * see a round's allocations and never its frees. It may run this far ahead to reach the next pause. */
#define BURST_LONG_CALLS (4 * BURST_CALLS)
#define BURST_LEAST_PAUSE_NS 1000000
#define BURST_SURE_PAUSE_NS 15000000

enum burst_state {
    BURST_ARMING, /* only some of the probes are in place */
    BURST_OPEN,
    BURST_SPENT,
    BURST_OVERRAN, /* it was spent at BURST_LONG_CALLS */
};

struct burst {
    __u64 start, calls, last_call;
    __u64 longest_pause;
    __u64 run_delay; /* of the last caller */
    __u32 last_tid;
    __u32 state; /* enum burst_state */
    __u8 may_be_long;
};

/* What the helper has to say at one point of the stream. */
enum note_kind {
    NOTE_PROBED,       /* values: library, API, the file's key, enum probe_shortfall */
    NOTE_UNPROBED,     /* values: library, API, the file's key, errno */
    NOTE_LOSS,         /* only carries `lost` */
    NOTE_GONE,         /* the process is not in the map */
    NOTE_BLIND,        /* values: enum blindness */
    NOTE_BURST_BEGINS, /* values: whether it is for good */
    NOTE_BURST_ENDS,
    NOTE_FOUND,   /* discovery has taken the process up */
    NOTE_DROPPED, /* it exec'd, and discovery has let it go */
};

#define NOTE_VALUES 4

enum probe_shortfall { PROBED_WITHOUT_RETURNS = 1 << 0, PROBED_WITHOUT_EXIT_HANDLERS = 1 << 1 };

enum blindness {
    BLIND_TO_RETURNS, /* return probes were taken away, since a seccomp filter would kill the process */
    BLIND_AFTER_LEADER_EXIT,
    BLIND_UNTIL_PROBED_AGAIN,
    BLIND_TO_HEAP,
    BLIND_TO_NEW_LIBRARIES,
    BLIND_UNDER_EMULATOR,
};

struct note_record {
    struct record head;
    __u64 kind;
    __u64 values[NOTE_VALUES];
};

/* One thread as the task iterator saw it. */
struct thread_sample {
    __u32 pid, tid;
    __u32 own_tid; /* in the thread's own PID namespace, as locks record it */
    __u32 state;
    __u32 is_dying, unused; /* the kernel has begun to end the whole process */
    __u64 start_time, run_time, sleeps;
    __s64 syscall; /* -1 outside one */
    __u64 args[4];
    __u64 tls, tid_address, main_stack;
    struct registers registers;
    struct hijack hijacks[MAX_HIJACKS];
    char comm[16];
};
