#include "api/spec.h"

#include <string.h>

#include "base/util.h"

#define REGISTER_ARGS 6

const struct call *call_by_id(unsigned id)
{
    if (id / CALLS_PER_API >= API_COUNT)
        return NULL;
    const struct api *api = api_get(api_of_call(id));
    return id % CALLS_PER_API < api->call_count ? &api->calls[id % CALLS_PER_API] : NULL;
}

const struct call *call_second_row(unsigned id)
{
    const struct call *next = call_by_id(id + 1);

    return next && !strcmp(next->symbol, call_by_id(id)->symbol) ? next : NULL;
}

static unsigned last_arg(const struct call *call)
{
    const struct operand *operands[] = {&call->handle,  &call->status, &call->parent,  &call->list,
                                        &call->bytes,   &call->times,  &call->uses[0], &call->uses[1],
                                        &call->uses[2], &call->uses[3]};
    unsigned last = call->measure ? CALL_MAX_ARGS : MAX(call->peeks[0].arg, call->peeks[1].arg);

    for (size_t i = 0; i < ARRAY_SIZE(operands); i++)
        last = MAX(last, MAX(operands[i]->arg, MAX(operands[i]->count_arg, operands[i]->count_out)));
    return last;
}

static uint8_t out_arg(const struct operand *operand)
{
    return operand->kind == OPERAND_OUT ? operand->arg : 0;
}

static struct span_spec list_span(const struct operand *list)
{
    return (struct span_spec){.arg = list->arg, .count_arg = list->count_arg};
}

struct call_spec call_spec_of(unsigned id)
{
    const struct call *call = call_by_id(id);
    const struct call *second = call_second_row(id);
    struct call_spec spec = {
        .reads_stack_args = last_arg(call) > REGISTER_ARGS,
        .skips_stack =
            api_of_call(id) == API_LIBC && call->action != CALL_CREATES_THREAD && call->action != CALL_EXITS,
        .reads_dispatch = (api_get(api_of_call(id))->types[call->type].flags & TYPE_HAS_DISPATCH) != 0,
        .is_allocator = api_of_call(id) == API_HEAP,
        .handle_is_optional = (call->flags & CALL_ENQUEUES) != 0,
        .outs = {out_arg(&call->handle), out_arg(&call->status),
                 out_arg(call->alias.kind ? &call->alias : &call->bytes)},
    };

    for (size_t i = 0; i < CALL_MAX_PEEKS; i++)
        spec.spans[i] = (struct span_spec){.arg = call->peeks[i].arg, .bytes = call->peeks[i].bytes};
    if (call->list.kind)
        spec.spans[0] = list_span(&call->list);
    if (second && second->handle.kind == OPERAND_LIST)
        spec.spans[1] = list_span(&second->handle);
    if (call->handle.kind == OPERAND_OUT_ARRAY) {
        spec.array = call->handle.arg;
        spec.array_capacity = call->handle.count_arg;
        spec.array_filled = call->handle.count_out;
    }
    return spec;
}
