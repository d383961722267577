#include "stack/cfi.h"

#include <dwarf.h>
#include <glib.h>

#include "base/util.h"
#include "stack/fde_excerpt.h"
#include "stack/safe_elf.h"

#define MAX_OPS 64

struct cfi {
    const struct elf_image *image;
    Elf *elf; /* NULL until the file is read whole */
    Dwarf_CFI *table;
    GHashTable *rows;
};

static void free_row(void *data)
{
    struct cfi_row *row = data;

    if (!row)
        return;
    g_free(row->cfa.ops);
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        g_free(row->registers[i].ops);
    g_free(row);
}

struct cfi *cfi_open(const struct elf_image *image)
{
    struct cfi *cfi = g_new0(struct cfi, 1);

    cfi->image = image;
    cfi->rows = g_hash_table_new_full(NULL, NULL, NULL, free_row);
    return cfi;
}

void cfi_close(struct cfi *cfi)
{
    if (!cfi)
        return;
    g_hash_table_destroy(cfi->rows);
    if (cfi->table)
        dwarf_cfi_end(cfi->table);
    elf_end(cfi->elf);
    g_free(cfi);
}

static struct rule expression_rule(const Dwarf_Op *ops, size_t count, bool is_address)
{
    if (!count || count > MAX_OPS)
        return (struct rule){RULE_UNDEFINED};
    return (struct rule){.kind = RULE_EXPRESSION,
                         .is_address = is_address,
                         .op_count = (uint16_t)count,
                         .ops = g_memdup2(ops, count * sizeof(*ops))};
}

static struct rule cfa_rule(Dwarf_Frame *frame)
{
    Dwarf_Op *ops;
    size_t count;

    if (dwarf_frame_cfa(frame, &ops, &count))
        return (struct rule){RULE_UNDEFINED};
    if (count == 1 && ops[0].atom == DW_OP_bregx && ops[0].number < REGISTER_COUNT)
        return (struct rule){
            .kind = RULE_REGISTER, .base = (uint8_t)ops[0].number, .offset = (int64_t)ops[0].number2};
    return expression_rule(ops, count, false);
}

static struct rule register_rule(Dwarf_Frame *frame, unsigned number)
{
    Dwarf_Op scratch[3];
    Dwarf_Op *ops;
    size_t count;

    if (dwarf_frame_register(frame, (int)number, scratch, &ops, &count))
        return (struct rule){RULE_UNDEFINED};
    /* libdw's defaults for x86-64 leave rbx undefined, against the ABI. */
    if (!count)
        return (struct rule){.kind = register_is_preserved(number) ? RULE_SAME : RULE_UNDEFINED};
    if (ops[0].atom == DW_OP_call_frame_cfa &&
        (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst)))
        return (struct rule){.kind = RULE_AT_CFA, .offset = count == 2 ? (int64_t)ops[1].number : 0};
    if (count == 1 && ops[0].atom == DW_OP_regx && ops[0].number < REGISTER_COUNT)
        return (struct rule){.kind = RULE_REGISTER, .base = (uint8_t)ops[0].number};
    bool is_value = ops[count - 1].atom == DW_OP_stack_value;
    return expression_rule(ops, count - is_value, !is_value);
}

static struct cfi_row *read_row(Dwarf_CFI *table, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    bool is_signal_frame;

    if (!table || dwarf_cfi_addrframe(table, address, &frame) ||
        dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) != REGISTER_IP)
        return NULL;
    struct cfi_row *row = g_new(struct cfi_row, 1);
    row->is_signal_frame = is_signal_frame;
    row->cfa = cfa_rule(frame);
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        row->registers[i] = register_rule(frame, i);
    return row;
}

static struct cfi_row *read_row_of_fde(const struct elf_image *image, uint64_t fde, uint64_t address)
{
    size_t size = 0;
    g_autofree char *excerpt = fde ? fde_excerpt(image, fde, &size) : NULL;

    elf_version(EV_CURRENT);
    Elf *elf = excerpt ? elf_memory(excerpt, size) : NULL;
    Dwarf_CFI *table = elf ? dwarf_getcfi_elf(elf) : NULL;
    struct cfi_row *row = read_row(table, address);
    if (table)
        dwarf_cfi_end(table);
    elf_end(elf);
    return row;
}

/* An excerpt costs about as much as indexing this many entries, at 8 bytes of the index each. */
static bool is_worth_reading_whole(const struct cfi *cfi)
{
    const size_t entries_per_excerpt = 32;
    const Elf64_Phdr *index = elf_image_segment(cfi->image, PT_GNU_EH_FRAME);
    size_t rows = g_hash_table_size(cfi->rows);

    return index && rows >= entries_per_excerpt && index->p_filesz / 8 < rows * entries_per_excerpt;
}

static const Dwarf_CFI *read_whole(struct cfi *cfi)
{
    if (!cfi->elf && (cfi->elf = safe_elf_open(cfi->image->fd)))
        cfi->table = dwarf_getcfi_elf(cfi->elf);
    return cfi->table;
}

static struct cfi_row *find_row(struct cfi *cfi, uint64_t address)
{
    struct unwind_entry entry;

    if (!(is_worth_reading_whole(cfi) && read_whole(cfi)) &&
        elf_image_find_unwind_entry(cfi->image, address, &entry))
        return read_row_of_fde(cfi->image, entry.fde, address);
    return read_whole(cfi) ? read_row(cfi->table, address) : NULL;
}

const struct cfi_row *cfi_row_at(struct cfi *cfi, uint64_t address)
{
    void *row;

    if (!g_hash_table_lookup_extended(cfi->rows, GSIZE_TO_POINTER(address), NULL, &row)) {
        row = find_row(cfi, address);
        g_hash_table_insert(cfi->rows, GSIZE_TO_POINTER(address), row);
    }
    return row;
}
