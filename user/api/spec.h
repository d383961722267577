/* Numbers the rows of all tables, and turns a row into what the BPF programs must read for it. */
#pragma once

#include "api/api.h"
#include "bpf/records.h"

static inline unsigned call_id(const struct api *api, const struct call *call)
{
    return api->id * CALLS_PER_API + (unsigned)(call - api->calls);
}

static inline enum api_id api_of_call(unsigned id)
{
    return (enum api_id)(id / CALLS_PER_API);
}

/* NULL if no row has the id. */
const struct call *call_by_id(unsigned id);

/* The row after this one, if it says more of the same function. */
const struct call *call_second_row(unsigned id);

struct call_spec call_spec_of(unsigned id);
