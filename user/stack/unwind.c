#include "stack/unwind.h"

#include "stack/module_file.h"

/* Code outside any file may be a JIT's. After this many such frames, they are taken for garbage. */
#define MAX_FOREIGN_FRAMES 128

struct walk {
    const struct layout *layout;
    struct frame frame;
    struct unwound *result;
};

static void add_place(struct walk *walk, uint64_t address, enum place_kind kind)
{
    const struct loaded *loaded = layout_at(walk->layout, address - (kind == PLACE_RETURN));
    struct unwound *result = walk->result;

    /* A JIT's addresses are endless and mean nothing later, so a run of them is one frame. */
    if (loaded)
        result->places[result->depth++] =
            (struct place){loaded->module, address - loaded->bias, .kind = kind};
    else if (!result->depth || result->places[result->depth - 1].module)
        result->places[result->depth++] = (struct place){.kind = kind};
}

/* Puts back a return address that a return probe swapped, and names the function that it was for. */
static void repair(struct walk *walk, uint64_t *ip)
{
    if (layout_at(walk->layout, *ip))
        return;
    for (const struct hijack *hijack = walk->frame.copy->hijacks;
         hijack < walk->frame.copy->hijacks + MAX_HIJACKS; hijack++) {
        if (!hijack->slot || hijack->slot != walk->frame.ip_slot)
            continue;
        add_place(walk, hijack->function, PLACE_ENTRY);
        *ip = walk->frame.registers[REGISTER_IP].value = hijack->original;
        return;
    }
}

static const struct cfi_row *row_at(const struct walk *walk, uint64_t address)
{
    const struct loaded *loaded = layout_at(walk->layout, address);

    return loaded ? module_file_cfi(loaded->module->file, address - loaded->bias) : NULL;
}

/* A thread that jumped to where no code is has its return address on top of the stack. */
static enum step step_without_cfi(struct walk *walk, bool is_exact)
{
    uint64_t sp;
    uint64_t top;

    if (is_exact && frame_register(&walk->frame, REGISTER_SP, &sp) && frame_read(&walk->frame, sp, &top) &&
        row_at(walk, top - 1))
        return frame_step_from_entry(&walk->frame);
    return frame_step_by_pointer(&walk->frame);
}

/* ld.so's entry point has no CFI, and a new process's stack ends there. */
static bool is_loader_entry(const struct walk *walk, uint64_t ip)
{
    const uint64_t entry_code_bytes = 128;
    const struct loaded *loaded = layout_at(walk->layout, ip);

    return loaded && loaded->module->file &&
           ip - loaded->bias - module_file_image(loaded->module->file)->entry < entry_code_bytes &&
           loaded->module->roles & ROLE_LOADER;
}

/* Returns whether the outermost frame was reached. */
static bool walk_frames(struct walk *walk)
{
    uint64_t ip = walk->frame.copy->registers.ip;
    uint64_t sp = walk->frame.copy->registers.sp;
    bool is_exact = true;

    for (unsigned foreign = 0; walk->result->depth < STACK_MAX_FRAMES && foreign < MAX_FOREIGN_FRAMES;) {
        const struct cfi_row *row = row_at(walk, ip - !is_exact);
        add_place(walk, ip, is_exact ? PLACE_EXACT : PLACE_RETURN);
        if (!row && is_loader_entry(walk, ip))
            return true;
        enum step step = row ? frame_step(&walk->frame, row) : step_without_cfi(walk, is_exact);
        if (step != STEP_TAKEN)
            return step == STEP_OUTERMOST;

        uint64_t inner_sp = sp;
        bool was_exact = is_exact;
        is_exact = row && row->is_signal_frame;
        if (!frame_register(&walk->frame, REGISTER_IP, &ip) ||
            !frame_register(&walk->frame, REGISTER_SP, &sp))
            return false;
        /* Only a signal leads to another stack. vfork() keeps its return address in a register. */
        if (!is_exact && (!ip || sp < inner_sp || (sp == inner_sp && !was_exact)))
            return false;
        repair(walk, &ip);
        foreign += !layout_at(walk->layout, ip);
    }
    return false;
}

void unwind(struct unwound *unwound, const struct layout *layout, const struct stack_copy *copy)
{
    struct walk walk = {.layout = layout, .result = unwound};

    unwound->depth = 0;
    frame_start(&walk.frame, copy, &unwound->shape);
    unwound->cut = !walk_frames(&walk);
    unwound->repeatable = walk.frame.shape_is_whole;
}

const struct stack *unwound_stack(const struct unwound *unwound, struct catalog *catalog)
{
    const struct place *frames[G_N_ELEMENTS(unwound->places)];

    if (catalog_is_full(catalog))
        return NULL;
    for (size_t i = 0; i < unwound->depth; i++)
        frames[i] = catalog_place(catalog, unwound->places[i].module, unwound->places[i].offset,
                                  unwound->places[i].kind);
    return catalog_stack(catalog, frames, unwound->depth, unwound->cut);
}
