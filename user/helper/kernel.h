/* Loads the BPF programs, and reads and writes their maps. */
#pragma once

#include <sys/types.h>

#include "helper/protocol.h"

#define NOTICE_RING_BYTES (2 << 20)

struct kernel {
    struct gputrace_bpf *bpf;
    enum probe_method method;
    int entry_program, return_program; /* with session probes, the second sees its calls' entries too */
    int events, notices;
};

/* Returns 0, or -errno with the cause and the remedy in `message`. */
int kernel_load(struct kernel *kernel, const struct helper_settings *settings, bool caller_is_unprivileged,
                char *message, size_t message_size);
void kernel_unload(struct kernel *kernel);

/* A process is added muted. -EEXIST if it is traced already, -E2BIG if the table is full. */
int kernel_add_process(struct kernel *kernel, pid_t pid);
int kernel_unmute_process(struct kernel *kernel, pid_t pid);
void kernel_remove_process(struct kernel *kernel, pid_t pid);
bool kernel_has_process(struct kernel *kernel, pid_t pid);

/* Puts a note among the events. -ENOBUFS if the ring is full. */
int kernel_note(struct kernel *kernel, pid_t pid, enum note_kind kind, const uint64_t values[NOTE_VALUES]);

/* All zero if the process has had none. */
struct burst kernel_read_burst(struct kernel *kernel, pid_t pid);

/* With NULL, forgets the process's bursts. */
int kernel_write_burst(struct kernel *kernel, pid_t pid, const struct burst *burst);

void kernel_begin_discovery(struct kernel *kernel);
void kernel_ignore_file(struct kernel *kernel, uint64_t hash);

void kernel_learn_stack(struct kernel *kernel, const struct stack_lesson *lesson);

/* Returns a descriptor that reads as an array of `struct thread_sample`, or -errno. */
int kernel_sample_threads(struct kernel *kernel);
