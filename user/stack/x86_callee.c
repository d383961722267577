#include "stack/x86_callee.h"

#include <Zydis/Zydis.h>
#include <elfutils/libdw.h>
#include <glib.h>

#include "base/util.h"
#include "stack/safe_elf.h"

#define MAX_DECODED_BYTES (1 << 20)
#define PLT_ENTRY_BYTES 16

struct x86_callee {
    int fd;
    Elf *elf;
    ZydisDecoder decoder;
    Dwarf_CFI *cfi;
    bool cfi_read;
};

/* Where a call or jump goes: to `address`, or to what the slot at `address` holds. */
struct destination {
    enum { UNKNOWN, DIRECT, THROUGH_SLOT } kind;
    uint64_t address;
};

struct x86_callee *x86_callee_new(int fd, Elf *elf)
{
    struct x86_callee *file = g_new(struct x86_callee, 1);

    *file = (struct x86_callee){.fd = fd, .elf = elf};
    ZydisDecoderInit(&file->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return file;
}

void x86_callee_free(struct x86_callee *file)
{
    if (file && file->cfi)
        dwarf_cfi_end(file->cfi);
    g_free(file);
}

/* Returns how many bytes there were. */
static size_t read_code(const struct x86_callee *file, uint64_t address, uint8_t *bytes, size_t size)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t into = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || into >= segment.p_filesz)
            continue;
        ssize_t got =
            pread(file->fd, bytes, MIN(size, segment.p_filesz - into), (off_t)(segment.p_offset + into));
        return got < 0 ? 0 : (size_t)got;
    }
    return 0;
}

/* Code cannot be decoded backwards, so this finds an earlier place where an instruction surely
 * begins: the function's start, or in a stripped file the start of the unwind table's row. */
static bool find_instruction_start(struct x86_callee *file, const struct symbol_table *table,
                                   uint64_t address, uint64_t *start)
{
    const struct elf_symbol *function = symbol_table_function_at(table, address);
    AUTO_FREE Dwarf_Frame *row = NULL;

    if (function) {
        *start = function->address;
        return true;
    }
    if (!file->cfi_read && safe_elf_section(file->elf, ".eh_frame"))
        file->cfi = dwarf_getcfi_elf(file->elf);
    file->cfi_read = true;
    return file->cfi && dwarf_cfi_addrframe(file->cfi, address, &row) == 0 &&
           dwarf_frame_info(row, start, NULL, NULL) >= 0;
}

static bool decode(const struct x86_callee *file, const uint8_t *bytes, size_t size,
                   ZydisDecodedInstruction *instruction)
{
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&file->decoder, NULL, bytes, size, instruction));
}

static struct destination destination_of(const ZydisDecodedInstruction *branch, uint64_t end)
{
    if (branch->raw.imm[0].is_relative)
        return (struct destination){DIRECT, end + (uint64_t)branch->raw.imm[0].value.s};
    if (branch->attributes & ZYDIS_ATTRIB_IS_RELATIVE)
        return (struct destination){THROUGH_SLOT, end + (uint64_t)branch->raw.disp.value};
    return (struct destination){UNKNOWN, 0};
}

static struct destination decode_call(const struct x86_callee *file, uint64_t start, uint64_t end)
{
    struct destination destination = {UNKNOWN, 0};
    ZydisDecodedInstruction instruction;
    size_t size = end - start;

    if (start >= end || size > MAX_DECODED_BYTES)
        return destination;

    uint8_t *code = g_malloc(size);
    if (read_code(file, start, code, size) == size)
        for (size_t at = 0; decode(file, code + at, size - at, &instruction); at += instruction.length)
            if (at + instruction.length == size && instruction.mnemonic == ZYDIS_MNEMONIC_CALL)
                destination = destination_of(&instruction, end);
    g_free(code);
    return destination;
}

/* Every form of PLT entry is a jump through a slot, perhaps after endbr64. */
static struct destination decode_plt_entry(const struct x86_callee *file, uint64_t address)
{
    uint8_t code[PLT_ENTRY_BYTES];
    size_t size = read_code(file, address, code, sizeof(code));
    ZydisDecodedInstruction instruction;

    for (size_t at = 0; decode(file, code + at, size - at, &instruction); at += instruction.length) {
        if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP)
            return destination_of(&instruction, address + at + instruction.length);
        if (instruction.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
            break;
    }
    return (struct destination){UNKNOWN, 0};
}

static const char *function_starting_at(const struct symbol_table *table, uint64_t address)
{
    const struct elf_symbol *function = symbol_table_function_at(table, address);

    return function && function->address == address ? function->name : NULL;
}

static const char *relocation_name(Elf *elf, const struct symbol_table *table, size_t symbols_index,
                                   const GElf_Rela *relocation)
{
    uint64_t type = GELF_R_TYPE(relocation->r_info);
    Elf_Scn *symbols = elf_getscn(elf, symbols_index);
    GElf_Shdr header;
    GElf_Sym symbol;

    if (type == R_X86_64_IRELATIVE)
        return function_starting_at(table, (uint64_t)relocation->r_addend);
    /* Any other type sets a pointer variable, which the program may have changed since. */
    if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) || !gelf_getshdr(symbols, &header) ||
        !gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
        return NULL;
    return safe_elf_string(elf, header.sh_link, symbol.st_name);
}

static const char *slot_name(Elf *elf, const struct symbol_table *table, uint64_t slot)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    GElf_Shdr header;
    GElf_Rela relocation;

    for (size_t s = 0; s < ARRAY_SIZE(sections); s++) {
        Elf_Scn *section = safe_elf_section(elf, sections[s]);
        Elf_Data *data = elf_getdata(section, NULL);
        if (!data || !gelf_getshdr(section, &header))
            continue;
        for (int i = 0; gelf_getrela(data, i, &relocation); i++)
            if (relocation.r_offset == slot)
                return relocation_name(elf, table, header.sh_link, &relocation);
    }
    return NULL;
}

const char *x86_callee_name(struct x86_callee *file, const struct symbol_table *table,
                            uint64_t return_address)
{
    uint64_t start;

    if (!find_instruction_start(file, table, return_address - 1, &start))
        return NULL;

    struct destination destination = decode_call(file, start, return_address);
    if (destination.kind == DIRECT) {
        const char *name = function_starting_at(table, destination.address);
        if (name)
            return name;
        destination = decode_plt_entry(file, destination.address);
    }
    return destination.kind == THROUGH_SLOT ? slot_name(file->elf, table, destination.address) : NULL;
}
