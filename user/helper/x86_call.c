#include "helper/x86_call.h"

#include <Zydis/Zydis.h>
#include <stdbool.h>

#include "base/util.h"

int x86_call_target_position(const uint8_t *code, size_t size)
{
    static const ZydisRegister recorded[] = {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI,
                                             ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,
                                             ZYDIS_REGISTER_R9};
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction instruction;
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &instruction, operands)) ||
        operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(recorded); i++)
        if (operands[0].reg.value == recorded[i])
            return (int)i;
    return -1;
}

size_t x86_find_tail_jumps(const uint8_t *code, size_t size, int64_t *targets, size_t max)
{
    ZydisDecodedInstruction instruction;
    ZydisDecoder decoder;
    size_t count = 0;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t at = 0; at < size; at += instruction.length) {
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code + at, size - at, &instruction)))
            return 0;
        bool jumps = instruction.meta.category == ZYDIS_CATEGORY_UNCOND_BR ||
                     instruction.meta.category == ZYDIS_CATEGORY_COND_BR;
        int64_t target = (int64_t)(at + instruction.length) + instruction.raw.imm[0].value.s;
        if (jumps && instruction.raw.imm[0].is_relative && (uint64_t)target >= size && count < max)
            targets[count++] = target;
    }
    return count;
}
