#include "helper/plan.h"

#include <string.h>

#include "api/spec.h"
#include "base/util.h"
#include "helper/x86.h"
#include "helper/x86_call.h"

#define MAX_FUNCTION_BYTES 16384
#define MAX_INNER_SITES 32
#define TAIL_JUMP_DEPTH 2

struct planner {
    const struct elf_image *image;
    const struct api *api;
    struct plan *plan;
    size_t function_count;
    uint64_t functions[PLAN_MAX_SITES];
    uint8_t code[MAX_FUNCTION_BYTES];
};

static void add_site(struct planner *planner, uint64_t address, unsigned call)
{
    struct plan *plan = planner->plan;
    uint64_t offset;

    if (plan->count == PLAN_MAX_SITES || !elf_image_file_offset(planner->image, address, &offset))
        return;
    for (size_t i = 0; call & CALL_AT_RET && i < plan->count; i++)
        if (plan->sites[i].offset == offset)
            return;
    plan->sites[plan->count++] = (struct site){offset, (uint16_t)call};
}

/* Returns how many bytes are in `planner->code`: the whole function, or none. */
static size_t read_function(struct planner *planner, uint64_t address, uint64_t size)
{
    return size <= MAX_FUNCTION_BYTES && elf_image_copy(planner->image, address, planner->code, size) ? size
                                                                                                      : 0;
}

/* The calls through a register in glibc's __run_exit_handlers() run the handlers. */
static void add_exit_handler_sites(struct planner *planner, uint64_t address, uint64_t function_size)
{
    const struct call *call = api_find_call(planner->api, "__run_exit_handlers");
    uint32_t offsets[MAX_INNER_SITES];
    size_t size = read_function(planner, address, function_size);
    size_t count = x86_find_indirect_calls(planner->code, size, offsets, ARRAY_SIZE(offsets));
    for (size_t i = 0; i < count; i++) {
        int target = x86_call_target_position(planner->code + offsets[i], size - offsets[i]);
        if (target < 0)
            continue;
        add_site(planner, address + offsets[i],
                 call_id(planner->api, call) | (unsigned)target << CALL_TARGET_SHIFT);
        planner->plan->has_exit_handlers = true;
    }
}

/* Aliases share an address, and get one probe. */
static bool is_new_function(struct planner *planner, uint64_t address)
{
    for (size_t i = 0; i < planner->function_count; i++)
        if (planner->functions[i] == address)
            return false;
    if (planner->function_count == ARRAY_SIZE(planner->functions))
        return false;
    planner->functions[planner->function_count++] = address;
    return true;
}

/* The `ret` instructions of the function in `planner->code`, and with a `depth` those of the functions
 * that it jumps to. A site that is there already stays as it is. */
static void add_return_sites(struct planner *planner, uint64_t address, size_t size, unsigned call,
                             unsigned depth)
{
    uint32_t offsets[MAX_INNER_SITES];
    int64_t jumps[MAX_INNER_SITES];
    size_t count = x86_find_returns(planner->code, size, offsets, ARRAY_SIZE(offsets));
    size_t jump_count = depth ? x86_find_tail_jumps(planner->code, size, jumps, ARRAY_SIZE(jumps)) : 0;

    for (size_t i = 0; i < count; i++)
        add_site(planner, address + offsets[i], call | CALL_AT_RET);
    for (size_t i = 0; i < jump_count; i++) {
        uint64_t target = address + (uint64_t)jumps[i];
        add_return_sites(planner, target,
                         read_function(planner, target, elf_image_function_size(planner->image, target)),
                         call, depth - 1);
    }
}

/* A shared libc has no symbol for __run_exit_handlers(), but it is what exit() calls first. */
static void plan_exit(struct planner *planner, uint64_t address, size_t size)
{
    int64_t distance;

    planner->plan->has_exit = true;
    if (!x86_first_call(planner->code, size, &distance))
        return;
    address += (uint64_t)distance;
    uint64_t callee_size = elf_image_function_size(planner->image, address);
    if (callee_size && is_new_function(planner, address))
        add_exit_handler_sites(planner, address, callee_size);
}

static void plan_symbol(const char *name, const Elf64_Sym *symbol, void *context)
{
    struct planner *planner = context;
    const struct call *call =
        ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? api_find_call(planner->api, name) : NULL;

    if (!call || !is_new_function(planner, symbol->st_value))
        return;
    if (call->action == CALL_RUNS_EXIT_HANDLER) {
        add_exit_handler_sites(planner, symbol->st_value, symbol->st_size);
        return;
    }
    unsigned id = call_id(planner->api, call);
    size_t size = read_function(planner, symbol->st_value, symbol->st_size);
    if (!(call->flags & CALL_ONLY_RETURNS))
        add_site(planner, symbol->st_value + x86_slide(planner->code, size),
                 call_needs_return(call) ? id | CALL_WITH_RETURN : id);

    if (call->flags & (CALL_MAY_REFUSE | CALL_MAY_THROW))
        add_return_sites(planner, symbol->st_value, size, id,
                         call->flags & CALL_MAY_THROW ? TAIL_JUMP_DEPTH : 0);
    if (call->action == CALL_EXITS)
        plan_exit(planner, symbol->st_value, size);
}

struct plan *plan_make(const struct elf_image *image, const struct api *api, bool is_program)
{
    AUTO_FREE struct planner *planner = malloc(sizeof(*planner));
    struct plan *plan = planner ? malloc(sizeof(*plan)) : NULL;

    if (!plan)
        return NULL;
    plan->count = 0;
    plan->has_exit = plan->has_exit_handlers = false;
    planner->image = image;
    planner->api = api;
    planner->plan = plan;
    planner->function_count = 0;
    elf_image_visit_exports(image, plan_symbol, planner);
    if (is_program)
        elf_image_visit_symtab(image, plan_symbol, planner);
    return plan;
}
