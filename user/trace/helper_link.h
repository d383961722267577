/* gputrace's end of the socket to its helper. */
#pragma once

#include <sys/types.h>

#include "helper/protocol.h"

struct helper_link {
    int socket; /* -1 once the helper has gone */
    enum probe_method method;
};

/* Starts the helper and has it load the BPF programs. Returns the ring's descriptor, or -1 with the
 * cause and the remedy in `*error`, which the caller frees. */
int helper_start(struct helper_link *helper, struct helper_settings settings, char **error);

/* The helper then removes the probes in its own time. */
void helper_stop(struct helper_link *helper);

/* Returns 0, a descriptor if the answer has one, or -errno; -EPIPE if the helper has gone. */
int helper_ask(struct helper_link *helper, const struct request *request, size_t size);
int helper_ask_about(struct helper_link *helper, enum request_type type, pid_t pid);

/* Never waits: a lesson that is dropped is given again later. */
void helper_teach(struct helper_link *helper, const struct stack_lesson *lesson);
