#include "helper/x86.h"

#include <Zydis/Zydis.h>

/* A load this close above rsp reads the return address or an argument. */
#define STACK_ARGUMENT_BYTES 256

struct cursor {
    ZydisDecoder decoder;
    ZydisDecoderContext context;
    const uint8_t *code;
    size_t size;
    size_t offset; /* of `instruction` */
    size_t next;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static void cursor_start(struct cursor *cursor, const uint8_t *code, size_t size)
{
    *cursor = (struct cursor){.code = code, .size = size};
    ZydisDecoderInit(&cursor->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

/* False at the end, and at bytes that are no instruction: `next` then stops short of `size`. */
static bool cursor_step(struct cursor *cursor)
{
    if (cursor->next >= cursor->size || cursor->next > UINT32_MAX ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(&cursor->decoder, &cursor->context,
                                                  cursor->code + cursor->next, cursor->size - cursor->next,
                                                  &cursor->instruction)))
        return false;
    cursor->offset = cursor->next;
    cursor->next += cursor->instruction.length;
    return true;
}

static bool cursor_decode_operands(struct cursor *cursor)
{
    return ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&cursor->decoder, &cursor->context, &cursor->instruction,
                                                   cursor->operands, ZYDIS_MAX_OPERAND_COUNT));
}

static bool is_direct_branch(const ZydisDecodedInstruction *instruction)
{
    return instruction->raw.imm[0].is_relative;
}

static int64_t branch_target(const struct cursor *cursor)
{
    return (int64_t)cursor->next + cursor->instruction.raw.imm[0].value.s;
}

/* What branch_setup_xol_ops() and push_setup_xol_ops() in arch/x86/kernel/uprobes.c accept in every
 * kernel that we run on, less the call. Only recent kernels emulate the longer nops. */
static bool is_probe_site(const struct cursor *cursor)
{
    const uint8_t *bytes = cursor->code + cursor->offset;

    switch (bytes[0]) {
    case 0x50 ... 0x57: /* push */
    case 0x70 ... 0x7f: /* short jcc */
    case 0x90:          /* nop */
    case 0xe9:          /* near jmp */
    case 0xeb:          /* short jmp */
        return true;
    case 0x41: /* push r8 to r15 */
        return (bytes[1] & 0xf8) == 0x50;
    case 0x0f: /* near jcc */
        return (bytes[1] & 0xf0) == 0x80;
    default:
        return false;
    }
}

static ZydisRegister whole_register(ZydisRegister part)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

static bool is_harmless_register(const ZydisDecodedOperand *operand)
{
    ZydisRegister whole = whole_register(operand->reg.value);

    if (ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_FLAGS)
        return true;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        return whole == ZYDIS_REGISTER_RAX || whole == ZYDIS_REGISTER_R10 || whole == ZYDIS_REGISTER_R11;
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64;
}

static bool is_harmless_memory(const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;

    if (memory->type == ZYDIS_MEMOP_TYPE_AGEN)
        return true;
    if ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) || memory->index != ZYDIS_REGISTER_NONE ||
        memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS)
        return false;
    if (memory->base == ZYDIS_REGISTER_RSP)
        return memory->disp.value >= 0 && memory->disp.value < STACK_ARGUMENT_BYTES;
    return memory->base == ZYDIS_REGISTER_RIP;
}

/* Whether a probe after this instruction always fires, and sees what one before it would. */
static bool may_slide_past(struct cursor *cursor)
{
    switch (cursor->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_ENDBR64:
        return true;
    case ZYDIS_MNEMONIC_NOP:
        /* Zydis also calls the opcodes around this one nops, and new processors give them meanings. */
        return cursor->instruction.opcode == 0x1f || cursor->instruction.opcode == 0x90;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_XOR:
        break;
    default:
        return false;
    }
    if (!cursor_decode_operands(cursor))
        return false;
    for (size_t i = 0; i < cursor->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &cursor->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && !is_harmless_register(operand))
            return false;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !is_harmless_memory(operand))
            return false;
    }
    return true;
}

static const ZydisDecodedOperandMem *memory_operand(const struct cursor *cursor)
{
    if (cursor->instruction.mnemonic == ZYDIS_MNEMONIC_NOP)
        return NULL;
    for (size_t i = 0; i < cursor->instruction.operand_count_visible; i++)
        if (cursor->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            return &cursor->operands[i].mem;
    return NULL;
}

/* A tail call follows pointers at fixed offsets. To use a jump table, a function has to index
 * memory or add two addresses somewhere, or marks the jump as `notrack`. */
static bool may_serve_jump_table(const struct cursor *cursor)
{
    const ZydisDecodedOperandMem *memory = memory_operand(cursor);
    const ZydisDecodedOperand *result = &cursor->operands[0];

    if ((memory && memory->index != ZYDIS_REGISTER_NONE) ||
        (cursor->instruction.attributes & ZYDIS_ATTRIB_HAS_NOTRACK))
        return true;
    if (cursor->instruction.mnemonic != ZYDIS_MNEMONIC_ADD &&
        cursor->instruction.mnemonic != ZYDIS_MNEMONIC_SUB &&
        cursor->instruction.mnemonic != ZYDIS_MNEMONIC_SHL)
        return false;
    return cursor->instruction.operand_width == 64 &&
           (result->type != ZYDIS_OPERAND_TYPE_REGISTER || result->reg.value != ZYDIS_REGISTER_RSP);
}

/* Whether the function may reach `site` other than from its start, so that one call fires twice. */
static bool may_reenter(const uint8_t *code, size_t size, size_t site)
{
    bool jumps_indirectly = false;
    bool may_have_table = false;
    struct cursor cursor;

    cursor_start(&cursor, code, size);
    while (cursor_step(&cursor) && cursor_decode_operands(&cursor)) {
        const ZydisDecodedOperandMem *memory = memory_operand(&cursor);
        int64_t target = 0;

        if (is_direct_branch(&cursor.instruction)) {
            target = branch_target(&cursor);
            /* This leads to the function's .cold part, whose jumps back we cannot see. */
            if (cursor.instruction.meta.category == ZYDIS_CATEGORY_COND_BR && (uint64_t)target >= size)
                return true;
        } else if (memory && memory->base == ZYDIS_REGISTER_RIP) {
            target = (int64_t)cursor.next + memory->disp.value; /* perhaps a label's address */
        } else if (cursor.instruction.mnemonic == ZYDIS_MNEMONIC_JMP) {
            jumps_indirectly = true;
        }
        if (target > 0 && target <= (int64_t)site)
            return true;
        may_have_table |= may_serve_jump_table(&cursor);
        if (cursor.next == size)
            return jumps_indirectly && may_have_table;
    }
    return true;
}

size_t x86_slide(const uint8_t *code, size_t size)
{
    struct cursor cursor;

    cursor_start(&cursor, code, size);
    while (cursor_step(&cursor)) {
        if (is_probe_site(&cursor))
            return cursor.offset == 0 || may_reenter(code, size, cursor.offset) ? 0 : cursor.offset;
        if (!may_slide_past(&cursor))
            break;
    }
    return 0;
}

static size_t find_all(const uint8_t *code, size_t size, ZydisMnemonic mnemonic, uint32_t *offsets,
                       size_t max)
{
    struct cursor cursor;
    size_t count = 0;

    cursor_start(&cursor, code, size);
    while (cursor_step(&cursor))
        if (cursor.instruction.mnemonic == mnemonic && !is_direct_branch(&cursor.instruction) &&
            cursor.instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_FAR && count < max)
            offsets[count++] = (uint32_t)cursor.offset;
    return cursor.next == size ? count : 0;
}

size_t x86_find_returns(const uint8_t *code, size_t size, uint32_t *offsets, size_t max)
{
    return find_all(code, size, ZYDIS_MNEMONIC_RET, offsets, max);
}

size_t x86_find_indirect_calls(const uint8_t *code, size_t size, uint32_t *offsets, size_t max)
{
    return find_all(code, size, ZYDIS_MNEMONIC_CALL, offsets, max);
}

bool x86_first_call(const uint8_t *code, size_t size, int64_t *target)
{
    struct cursor cursor;

    cursor_start(&cursor, code, size);
    while (cursor_step(&cursor)) {
        if (cursor.instruction.mnemonic == ZYDIS_MNEMONIC_CALL && is_direct_branch(&cursor.instruction)) {
            *target = branch_target(&cursor);
            return true;
        }
    }
    return false;
}
