#include "stack/symbol_table.h"

#include <string.h>

#include "stack/range_index.h"
#include "stack/safe_elf.h"

#define MAX_SYMBOLS (8U << 20)
#define VERSION_HIDDEN 0x8000

struct entry {
    struct elf_symbol symbol;
    uint64_t section_end; /* 0 if the table may lack this symbol's neighbours */
    uint32_t rank;
    bool is_code;
};

struct symbol_table {
    GArray *entries;
    struct range_index functions;
    struct range_index variables;
};

/* Among aliases, the name that a programmer would have called gets the highest rank. */
static uint32_t rank_name(const char *name, int binding, bool exported, bool old_version)
{
    size_t length = strnlen(name, UINT8_MAX);
    uint32_t underscores = name[0] != '_' ? 0 : name[1] != '_' ? 1 : 2;
    uint32_t rank = exported;

    rank = rank << 2 | (2 - underscores);
    rank = rank << 1 | !old_version;
    rank = rank << 2 | (binding == STB_GLOBAL ? 2 : binding != STB_LOCAL);
    return rank << 8 | (uint32_t)(UINT8_MAX - length);
}

static Elf_Scn *section_of_type(Elf *elf, uint32_t type)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return section;
    return NULL;
}

static bool describe(Elf *elf, const GElf_Sym *symbol, struct entry *entry)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr home;

    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
        !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &home) || !(home.sh_flags & SHF_ALLOC))
        return false;
    entry->symbol.address = symbol->st_value;
    entry->symbol.size = symbol->st_size;
    entry->section_end = home.sh_addr + home.sh_size;
    entry->is_code = type != STT_OBJECT && (home.sh_flags & SHF_EXECINSTR);
    return type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT || type == STT_NOTYPE;
}

static void read_symbols(struct symbol_table *table, Elf *elf, uint32_t type)
{
    Elf_Scn *section = section_of_type(elf, type);
    Elf_Data *data = elf_getdata(section, NULL);
    bool exported = type == SHT_DYNSYM;
    Elf_Data *versions = exported ? elf_getdata(section_of_type(elf, SHT_GNU_versym), NULL) : NULL;
    GElf_Shdr header;
    GElf_Sym symbol;

    if (!data || !gelf_getshdr(section, &header))
        return;
    for (int i = 1; table->entries->len < MAX_SYMBOLS && gelf_getsym(data, i, &symbol); i++) {
        struct entry entry;
        GElf_Versym version = 0;

        if (!describe(elf, &symbol, &entry))
            continue;
        entry.symbol.name = safe_elf_string(elf, header.sh_link, symbol.st_name);
        if (!entry.symbol.name || !entry.symbol.name[0])
            continue;
        gelf_getversym(versions, i, &version);
        entry.rank =
            rank_name(entry.symbol.name, GELF_ST_BIND(symbol.st_info), exported, version & VERSION_HIDDEN);
        if (exported)
            entry.section_end = 0;
        g_array_append_val(table->entries, entry);
    }
}

static int compare_best_last(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    if (a->symbol.address != b->symbol.address)
        return a->symbol.address < b->symbol.address ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static struct entry *entry_at(const struct symbol_table *table, uint32_t index)
{
    return &g_array_index(table->entries, struct entry, index);
}

/* Start-up code and assembly often have no size. Such a function is taken to run up to the next
 * symbol, unless it is only a label in a function that has a size. */
static void index_unsized_functions(struct symbol_table *table)
{
    uint64_t covered = 0;

    for (uint32_t first = 0, next = 0; first < table->entries->len; first = next) {
        uint64_t address = entry_at(table, first)->symbol.address;
        uint64_t end = address + 1;

        for (; next < table->entries->len && entry_at(table, next)->symbol.address == address; next++) {
            covered = MAX(covered, address + entry_at(table, next)->symbol.size);
            end = MAX(end, entry_at(table, next)->section_end);
        }
        if (next < table->entries->len)
            end = MIN(end, entry_at(table, next)->symbol.address);
        if (covered <= address && entry_at(table, next - 1)->is_code)
            range_index_add(&table->functions, address, end, next - 1);
    }
}

struct symbol_table *symbol_table_new(Elf *elf, Elf *debug)
{
    struct symbol_table *table = g_new0(struct symbol_table, 1);

    table->entries = g_array_new(false, false, sizeof(struct entry));
    read_symbols(table, elf, SHT_DYNSYM);
    read_symbols(table, debug && section_of_type(debug, SHT_SYMTAB) ? debug : elf, SHT_SYMTAB);
    g_array_sort(table->entries, compare_best_last);
    for (uint32_t i = 0; i < table->entries->len; i++) {
        const struct entry *entry = entry_at(table, i);
        range_index_add(entry->is_code ? &table->functions : &table->variables, entry->symbol.address,
                        entry->symbol.address + entry->symbol.size, i);
    }
    index_unsized_functions(table);
    range_index_seal(&table->functions);
    range_index_seal(&table->variables);
    return table;
}

void symbol_table_free(struct symbol_table *table)
{
    if (!table)
        return;
    g_array_unref(table->entries);
    range_index_clear(&table->functions);
    range_index_clear(&table->variables);
    g_free(table);
}

const struct elf_symbol *symbol_table_function_at(const struct symbol_table *table, uint64_t address)
{
    uint32_t index;

    return range_index_find(&table->functions, address, &index) ? &entry_at(table, index)->symbol : NULL;
}

const struct elf_symbol *symbol_table_variable_at(const struct symbol_table *table, uint64_t address)
{
    uint32_t index;

    return range_index_find(&table->variables, address, &index) ? &entry_at(table, index)->symbol : NULL;
}

const struct elf_symbol *symbol_table_find(const struct symbol_table *table, const char *name)
{
    const struct entry *best = NULL;
    size_t length = strlen(name);

    for (uint32_t i = 0; i < table->entries->len; i++) {
        const struct entry *entry = entry_at(table, i);
        const char *candidate = entry->symbol.name;
        if (strncmp(candidate, name, length) == 0 && (!candidate[length] || candidate[length] == '@') &&
            (!best || entry->rank > best->rank))
            best = entry;
    }
    return best ? &best->symbol : NULL;
}
