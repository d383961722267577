/* What the checks of one GPU call share. Other checks use misuse.h. */
#pragma once

#include "check/misuse.h"

struct misuse {
    struct dossier *dossier;
    const struct event *event;
    const struct call *row;
    const struct api *api;
    unsigned entry_role;
};

/* Keeps the call as its thread's last faulty one. `handle` may be NULL. */
struct faulty_call *misuse_remember(const struct misuse *misuse, enum finding_kind kind,
                                    const struct handle *handle);

void misuse_check_handles(const struct misuse *misuse);

/* Returns whether the call came too late. */
bool misuse_check_teardown(const struct misuse *misuse);

static inline const struct handle *misuse_find(const struct misuse *misuse, uint8_t type, uint64_t value)
{
    return handles_find(&misuse->dossier->process->handles, misuse->api->id, type, value);
}
