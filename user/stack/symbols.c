#include "stack/symbols.h"

#include "stack/debug_file.h"
#include "stack/demangle.h"
#include "stack/source_lines.h"
#include "stack/symbol_table.h"
#include "stack/x86_callee.h"

/* All that is read from the files. A download replaces it as a whole. */
struct contents {
    Elf *elf; /* NULL if the file is not ELF */
    struct debug_file *debug;
    struct debug_file *alternate;
    bool lacks_dwarf; /* in whole or in part */
    struct symbol_table *table;
    struct source_lines *lines;
    bool lines_read;
    struct x86_callee *code;
    GHashTable *readable; /* a name within the files -> its demangled form */
    GHashTable *callees;  /* return address -> name, or NULL */
};

struct symbols {
    int fd;
    char *path;
    struct debug_search search;
    GStringChunk *strings; /* all that callers hold */
    struct contents *contents;
};

struct symbols *symbols_open(int fd, int root, const char *path)
{
    struct symbols *symbols = g_new(struct symbols, 1);

    *symbols = (struct symbols){
        .fd = fd, .path = g_strdup(path), .search.root = root, .strings = g_string_chunk_new(4096)};
    return symbols;
}

static void free_contents(struct contents *contents)
{
    g_hash_table_unref(contents->callees);
    g_hash_table_unref(contents->readable);
    x86_callee_free(contents->code);
    source_lines_free(contents->lines);
    symbol_table_free(contents->table);
    debug_file_close(contents->alternate);
    debug_file_close(contents->debug);
    elf_end(contents->elf);
    g_free(contents);
}

void symbols_close(struct symbols *symbols)
{
    if (!symbols)
        return;
    g_clear_pointer(&symbols->contents, free_contents);
    g_string_chunk_free(symbols->strings);
    g_free(symbols->path);
    g_free(symbols);
}

static Elf *dwarf_holder(const struct contents *contents)
{
    return contents->debug ? contents->debug->elf : contents->elf;
}

static void find_debug_files(const struct symbols *symbols, struct contents *contents)
{
    if (!safe_elf_has_dwarf(contents->elf))
        contents->debug = debug_file_find(&symbols->search, contents->elf, symbols->path);

    Elf *holder = dwarf_holder(contents);
    const char *path = contents->debug ? contents->debug->path : symbols->path;
    contents->alternate = debug_file_find_alternate(&symbols->search, holder, path);
    if (safe_elf_has_dwarf(holder))
        contents->lacks_dwarf = !contents->alternate && safe_elf_section(holder, ".gnu_debugaltlink");
    else
        contents->lacks_dwarf = safe_elf_build_id(contents->elf).size > 0;
}

static struct contents *open_contents(struct symbols *symbols)
{
    if (symbols->contents)
        return symbols->contents;

    struct contents *contents = g_new0(struct contents, 1);
    contents->readable = g_hash_table_new(NULL, NULL);
    contents->callees = g_hash_table_new(NULL, NULL);
    contents->elf = safe_elf_open(symbols->fd);
    contents->code = x86_callee_new(symbols->fd, contents->elf);
    if (contents->elf)
        find_debug_files(symbols, contents);
    symbols->contents = contents;
    return contents;
}

static const struct symbol_table *open_table(struct symbols *symbols)
{
    struct contents *contents = open_contents(symbols);

    if (!contents->table)
        contents->table = symbol_table_new(contents->elf, contents->debug ? contents->debug->elf : NULL);
    return contents->table;
}

static struct source_lines *open_lines(struct symbols *symbols)
{
    struct contents *contents = open_contents(symbols);
    Elf *alternate = contents->alternate ? contents->alternate->elf : NULL;

    if (!contents->lines_read)
        contents->lines = source_lines_new(dwarf_holder(contents), alternate, symbols->strings);
    contents->lines_read = true;
    return contents->lines;
}

bool symbols_allow_download(struct symbols *symbols)
{
    if (symbols->search.download || !debug_file_has_servers() || !open_contents(symbols)->lacks_dwarf)
        return false;
    symbols->search.download = true;
    g_clear_pointer(&symbols->contents, free_contents);
    return true;
}

static const char *readable_name(struct symbols *symbols, const char *name)
{
    char *readable = g_hash_table_lookup(symbols->contents->readable, name);

    if (!readable) {
        g_autofree char *demangled = demangle_symbol(name);
        readable = g_string_chunk_insert_const(symbols->strings, demangled);
        g_hash_table_insert(symbols->contents->readable, (void *)name, readable);
    }
    return readable;
}

const char *symbols_function_at(struct symbols *symbols, uint64_t address)
{
    const struct elf_symbol *function = symbol_table_function_at(open_table(symbols), address);

    return function ? readable_name(symbols, function->name) : NULL;
}

size_t symbols_resolve(struct symbols *symbols, uint64_t address,
                       struct source_frame frames[SYMBOLS_MAX_INLINED])
{
    const char *name = symbols_function_at(symbols, address);
    struct source_lines *lines = open_lines(symbols);
    size_t count = lines ? source_lines_resolve(lines, address, name, frames) : 0;

    if (count == 0 && name)
        frames[count++] = (struct source_frame){.function = name};
    return count;
}

const char *symbols_variable_at(struct symbols *symbols, uint64_t address, uint64_t *distance)
{
    const struct elf_symbol *variable = symbol_table_variable_at(open_table(symbols), address);

    if (!variable)
        return NULL;
    *distance = address - variable->address;
    return readable_name(symbols, variable->name);
}

bool symbols_find(struct symbols *symbols, const char *name, uint64_t *address, uint64_t *size)
{
    const struct elf_symbol *symbol = symbol_table_find(open_table(symbols), name);

    if (!symbol)
        return false;
    *address = symbol->address;
    *size = symbol->size;
    return true;
}

const char *symbols_callee(struct symbols *symbols, uint64_t return_address)
{
    struct contents *contents = open_contents(symbols);
    void *key = GSIZE_TO_POINTER(return_address);
    void *name;

    if (!g_hash_table_lookup_extended(contents->callees, key, NULL, &name)) {
        name = (void *)x86_callee_name(contents->code, open_table(symbols), return_address);
        g_hash_table_insert(contents->callees, key, name);
    }
    return name ? readable_name(symbols, name) : NULL;
}
