/* Messages between gputrace and its helper, which holds the probes and is the only part that needs
 * privileges. The helper trusts nothing in a request. It ends when the socket closes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/records.h"

#define HELPER_SOCKET_FD 3
#define HELPER_TEXT_BYTES 32768

enum request_type {
    REQUEST_START,  /* answered with the ring of events */
    REQUEST_LAUNCH, /* trace `pid`, which is about to exec */
    REQUEST_EXPECT, /* probe what a program will load; text: its path, LD_LIBRARY_PATH, LD_PRELOAD */
    REQUEST_ATTACH,
    REQUEST_SYNC,   /* put the process's count of losses in the ring */
    REQUEST_LEARN,  /* not answered */
    REQUEST_SAMPLE, /* answered with a file of `struct thread_sample` */
    REQUEST_FILE,   /* answered with a mapped file that the helper opened in time */
    REQUEST_BURST,  /* probe the allocator for a moment */
    REQUEST_END_BURST,
    REQUEST_DISCOVER, /* text: a cgroup, or nothing */
};

struct helper_settings {
    char version[16];
    uint64_t ring_bytes;
    uint32_t stack_bytes;
    uint32_t max_processes;
    uint32_t max_calls;
    uint32_t no_return_probes;
    uint32_t exact_heap;
};

struct stack_lesson {
    uint64_t key, hash;
    uint32_t id;
    uint32_t shape_is_new;
    struct stack_shape shape;
};

struct request {
    uint32_t type;
    uint32_t pid;
    union {
        struct helper_settings settings;
        struct stack_lesson lesson;
        struct {
            uint64_t inode, size;
        } file;
        char text[HELPER_TEXT_BYTES];
    };
};

#define REQUEST_BYTES(member) (offsetof(struct request, member) + sizeof(((struct request *)0)->member))
#define BARE_REQUEST_BYTES offsetof(struct request, text)

/* From the oldest and slowest way to place probes. */
enum probe_method { PROBES_CLASSIC, PROBES_MULTI, PROBES_SESSION };

struct reply {
    int32_t error; /* 0 or -errno */
    uint32_t probe_method;
    char message[400]; /* why REQUEST_START failed, and the remedy */
};

/* `fd` may be -1. Returns 0 or -errno. */
int message_send(int socket, const void *message, size_t size, int fd, int flags);

/* Returns the size, 0 at the end or -errno. Sets `*fd`, if not NULL, to a descriptor or -1. */
long message_receive(int socket, void *message, size_t size, int *fd, int flags);
