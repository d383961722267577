/* Where in a file the probes for one API go. */
#pragma once

#include "api/api.h"
#include "base/elf_image.h"
#include "bpf/records.h"

#define PLAN_MAX_SITES 512

struct site {
    uint64_t offset; /* in the file */
    uint16_t call;   /* for the cookie, with CALL_WITH_RETURN if the row needs its return */
};

struct plan {
    bool has_exit, has_exit_handlers;
    size_t count;
    struct site sites[PLAN_MAX_SITES];
};

/* NULL if memory ran out. The caller frees the plan. */
struct plan *plan_make(const struct elf_image *image, const struct api *api, bool is_program);
