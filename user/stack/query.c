#include "stack/query.h"

#include <inttypes.h>
#include <string.h>

#include "stack/module_file.h"

bool module_is_runtime(const struct module *module)
{
    return module && module->roles & ROLE_GPU_RUNTIME && !(module->roles & ROLE_PROGRAM);
}

const struct module *stack_caller(const struct stack *stack)
{
    for (size_t i = 1; stack && i < stack->depth; i++)
        if (stack->frames[i]->kind != PLACE_ENTRY)
            return stack->frames[i]->module;
    return NULL;
}

static bool passes_calls_on(const struct place *place, unsigned entry_roles)
{
    unsigned roles = place_roles(place);
    bool is_opencl_loader = roles & 1u << API_OPENCL && !(roles & ROLE_OPENCL_DRIVER);

    return !place->module ||
           (!(roles & ROLE_PROGRAM) && (is_opencl_loader || roles & (ROLE_PLUMBING | entry_roles)));
}

const struct place *stack_blame(const struct stack *stack, unsigned entry_roles)
{
    if (!stack || !stack->depth)
        return NULL;
    for (size_t i = 0; i < stack->depth; i++)
        if (!passes_calls_on(stack->frames[i], entry_roles))
            return stack->frames[i];
    return stack->frames[stack->depth > 1];
}

size_t stack_common_depth(const struct stack *a, const struct stack *b)
{
    size_t common = 0;

    while (a && b && common < MIN(a->depth, b->depth) &&
           a->frames[a->depth - 1 - common] == b->frames[b->depth - 1 - common])
        common++;
    return common;
}

bool stack_is_inside(const struct stack *inner, const struct stack *call)
{
    return inner && call && call->depth > 1 && !inner->cut &&
           stack_common_depth(inner, call) >= call->depth - 1u;
}

bool stack_is_in_signal_handler(const struct stack *stack)
{
    for (size_t i = 1; stack && i < stack->depth; i++)
        if (stack->frames[i]->kind == PLACE_EXACT && stack->frames[i - 1]->kind == PLACE_RETURN)
            return true;
    return false;
}

bool stack_passes_runtime(const struct stack *stack, size_t first)
{
    for (size_t i = first; stack && i < stack->depth; i++)
        if (module_is_runtime(stack->frames[i]->module))
            return true;
    return false;
}

bool stack_passes_module(const struct stack *stack, const struct module *module)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (stack->frames[i]->module == module)
            return true;
    return false;
}

/* These two run while events flow, so they leave the DWARF alone: reading it can take seconds. */
static struct symbols *unread_symbols(const struct place *place)
{
    return place->names || !place->module ? NULL : module_file_symbols(place->module->file);
}

const char *place_function(const struct place *place)
{
    if (unread_symbols(place))
        return symbols_function_at(unread_symbols(place), place->offset - (place->kind == PLACE_RETURN));
    const struct names *names = place_names(place);
    return names->count ? names->frames[names->count - 1].function : NULL;
}

const char *place_callee(const struct place *place)
{
    if (unread_symbols(place))
        return place->kind == PLACE_RETURN ? symbols_callee(unread_symbols(place), place->offset) : NULL;
    return place_names(place)->callee;
}

char *place_describe(const struct place *place)
{
    if (!place || !place->module)
        return g_strdup("unknown code");
    const struct names *names = place_names(place);
    const struct source_frame *frame = names->count ? &names->frames[0] : NULL;
    if (!frame || !frame->function)
        return g_strdup_printf("%s+0x%" PRIx64, place->module->name, place->offset);
    if (!frame->file)
        return g_strdup_printf("%s (%s)", frame->function, place->module->name);
    const char *slash = strrchr(frame->file, '/');
    return g_strdup_printf("%s (%s:%u)", frame->function, slash ? slash + 1 : frame->file, frame->line);
}

static bool is_gpu_api_name(const char *name)
{
    static const char *const prefixes[] = {"cl", "hip", "cu", "cuda"};

    for (size_t i = 0; name && i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(name, prefixes[i]) && g_ascii_isupper(name[strlen(prefixes[i])]))
            return true;
    return name && g_str_has_prefix(name, "hsa_");
}

size_t stack_gpu_entry(const struct stack *stack)
{
    size_t caller = 0;
    bool has_program_caller = false;

    for (size_t i = 0; stack && i < stack->depth; i++) {
        if (module_is_runtime(stack->frames[i]->module)) {
            caller = i + 1;
            has_program_caller = false;
        } else {
            has_program_caller |= !(place_roles(stack->frames[i]) & ROLE_PLUMBING);
        }
    }
    /* A runtime's own thread has only libc beneath it, and its exit handlers libc right beneath. */
    return caller && has_program_caller &&
                   !(place_roles(stack->frames[caller]) & ROLE_LIBC &&
                     !(place_roles(stack->frames[caller]) & ROLE_PROGRAM))
               ? caller
               : 0;
}

/* A loader's export jumps into the driver and leaves no frame, so the caller's instruction is asked. */
const char *stack_gpu_call(const struct stack *stack)
{
    size_t caller = stack_gpu_entry(stack);

    if (!caller)
        return NULL;
    const char *entered = place_function(stack->frames[caller - 1]);
    const char *called = place_callee(stack->frames[caller]);
    return is_gpu_api_name(entered) ? entered : is_gpu_api_name(called) ? called : NULL;
}

bool stack_was_interrupted_at(const struct stack *stack, const struct stack *fault)
{
    for (size_t i = 1; stack && fault && fault->depth && i < stack->depth; i++)
        if (stack->frames[i] == fault->frames[0])
            return true;
    return false;
}
