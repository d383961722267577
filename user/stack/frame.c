#include "stack/frame.h"

#include <dwarf.h>
#include <string.h>

#define EXPRESSION_DEPTH 16

void frame_start(struct frame *frame, const struct stack_copy *copy, struct stack_shape *shape)
{
    *frame = (struct frame){.copy = copy, .shape = shape, .shape_is_whole = true};
    shape->count = 0;
    shape->uses_bp = false;
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        frame->registers[i].value = register_value(&copy->registers, i);
        frame->registers[i].origin = i == REGISTER_SP || i == REGISTER_IP ? ORIGIN_SETTLED
                                     : i == REGISTER_BP                   ? ORIGIN_FIRST_BP
                                     : register_is_preserved(i)           ? ORIGIN_FIRST_OTHER
                                                                          : ORIGIN_UNKNOWN;
    }
}

static void add_slot(struct stack_shape *shape, uint16_t slot)
{
    size_t at = shape->count++;

    for (; at && shape->slots[at - 1] > slot; at--)
        shape->slots[at] = shape->slots[at - 1];
    shape->slots[at] = slot;
}

bool frame_read(struct frame *frame, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - frame->copy->registers.sp;
    struct stack_shape *shape = frame->shape;

    if (offset >= frame->copy->size || frame->copy->size - offset < sizeof(*value))
        return false;
    memcpy(value, frame->copy->bytes + offset, sizeof(*value));
    if (address % 8 || offset % 8 || offset / 8 > UINT16_MAX || shape->count == SHAPE_MAX_SLOTS)
        frame->shape_is_whole = false;
    else
        add_slot(shape, (uint16_t)(offset / 8));
    return true;
}

bool frame_register(struct frame *frame, unsigned number, uint64_t *value)
{
    if (number >= REGISTER_COUNT)
        return false;
    __auto_type known = &frame->registers[number];
    if (known->origin == ORIGIN_UNKNOWN ||
        (known->origin == ORIGIN_SAVED && !frame_read(frame, known->value, &known->value)))
        return false;
    frame->shape->uses_bp |= known->origin == ORIGIN_FIRST_BP;
    frame->shape_is_whole &= known->origin != ORIGIN_FIRST_OTHER;
    known->origin = ORIGIN_SETTLED;
    *value = known->value;
    return true;
}

static bool apply_binary(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right % 64;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* Sets `*value` for an operation that only pushes one. */
static bool read_operand(struct frame *frame, const Dwarf_Op *op, uint64_t cfa, uint64_t *value)
{
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
        bool known = frame_register(frame, op->atom - DW_OP_breg0, value);
        *value += op->number;
        return known;
    }
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        *value = op->atom - DW_OP_lit0;
    else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        *value = op->number;
    else if (op->atom == DW_OP_call_frame_cfa)
        *value = cfa;
    else
        return false;
    return true;
}

/* The operations that PLTs, signal frames and realigned stacks use. */
static bool evaluate(struct frame *frame, const struct rule *rule, uint64_t cfa, uint64_t *result)
{
    uint64_t values[EXPRESSION_DEPTH] = {0};
    size_t depth = 0;

    for (const Dwarf_Op *op = rule->ops; op < rule->ops + rule->op_count; op++) {
        if (depth < EXPRESSION_DEPTH && read_operand(frame, op, cfa, &values[depth]))
            depth++;
        else if (depth && op->atom == DW_OP_plus_uconst)
            values[depth - 1] += op->number;
        else if (depth && (op->atom == DW_OP_drop ||
                           (depth > 1 && apply_binary(op->atom, &values[depth - 2], values[depth - 1]))))
            depth--;
        else if (!depth || op->atom != DW_OP_deref ||
                 !frame_read(frame, values[depth - 1], &values[depth - 1]))
            return false;
    }
    if (depth)
        *result = values[depth - 1];
    return depth > 0;
}

static bool compute(struct frame *frame, const struct rule *rule, uint64_t cfa, uint64_t *value)
{
    if (rule->kind == RULE_EXPRESSION)
        return evaluate(frame, rule, cfa, value);
    if (rule->kind == RULE_AT_CFA)
        *value = cfa;
    else if (rule->kind != RULE_REGISTER || !frame_register(frame, rule->base, value))
        return false;
    *value += (uint64_t)rule->offset;
    return true;
}

enum step frame_step(struct frame *frame, const struct cfi_row *row)
{
    __typeof__(frame->registers) caller;
    uint64_t cfa;

    if (row->registers[REGISTER_IP].kind == RULE_UNDEFINED)
        return STEP_OUTERMOST;
    if (!compute(frame, &row->cfa, 0, &cfa))
        return STEP_FAILED;
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        const struct rule *rule = &row->registers[i];
        caller[i] = frame->registers[i];
        if (rule->kind == RULE_SAME)
            continue;
        if (!compute(frame, rule, cfa, &caller[i].value))
            caller[i].origin = ORIGIN_UNKNOWN;
        else
            caller[i].origin = rule->kind == RULE_AT_CFA || rule->is_address ? ORIGIN_SAVED : ORIGIN_SETTLED;
    }
    if (caller[REGISTER_SP].origin == ORIGIN_UNKNOWN) {
        caller[REGISTER_SP].value = cfa;
        caller[REGISTER_SP].origin = ORIGIN_SETTLED;
    }
    frame->ip_slot = caller[REGISTER_IP].value;
    memcpy(frame->registers, caller, sizeof(caller));
    return STEP_TAKEN;
}

enum step frame_step_by_pointer(struct frame *frame)
{
    static const struct cfi_row usual = {
        .cfa = {.kind = RULE_REGISTER, .base = REGISTER_BP, .offset = 16},
        .registers[REGISTER_BP] = {.kind = RULE_AT_CFA, .offset = -16},
        .registers[REGISTER_IP] = {.kind = RULE_AT_CFA, .offset = -8},
    };
    uint64_t bp;
    uint64_t sp;

    if (!frame_register(frame, REGISTER_BP, &bp) || !frame_register(frame, REGISTER_SP, &sp) || bp < sp ||
        bp % 8)
        return STEP_FAILED;
    return frame_step(frame, &usual);
}

enum step frame_step_from_entry(struct frame *frame)
{
    struct cfi_row untouched = {
        .cfa = {.kind = RULE_REGISTER, .base = REGISTER_SP, .offset = 8},
        .registers[REGISTER_IP] = {.kind = RULE_AT_CFA, .offset = -8},
    };

    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        if (register_is_preserved(i))
            untouched.registers[i].kind = RULE_SAME;
    return frame_step(frame, &untouched);
}
