/* Never ask libdw for a skeleton unit's other half: it would open the .dwo path that the file names. */
#include "stack/source_lines.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#include "stack/die.h"
#include "stack/die_names.h"
#include "stack/range_index.h"
#include "stack/safe_elf.h"

/* For the whole file. Many entries can share one long list, so its size is no bound. */
#define MAX_RANGES (8U << 20)

/* A function, or one inlined copy of it. */
struct scope {
    Dwarf_Die die;
    uint32_t caller; /* the scope that it was inlined into, or DIE_NO_SCOPE */
    bool named;
    const char *name;
};

struct unit {
    Dwarf_Die die;
    GArray *scopes; /* NULL until the unit is indexed */
    struct range_index scope_ranges;
    GHashTable *paths; /* libdw's name of a file -> its full path */
    uint64_t discarded_end;
};

struct source_lines {
    Dwarf *dwarf;
    Dwarf *alternate;
    GStringChunk *strings;
    struct die_names *names;
    GArray *units;
    struct range_index unit_ranges;
    uint64_t code_start;
    size_t ranges_read;
};

struct indexing {
    struct source_lines *lines;
    struct unit *unit;
};

/* Code that the linker discarded keeps its DWARF, at address 0 or 1. Returns whether any was kept. */
static bool add_ranges(struct source_lines *lines, struct unit *unit, Dwarf_Die *die,
                       struct range_index *index, uint32_t value)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    bool kept = false;

    for (ptrdiff_t at = 0;
         lines->ranges_read < MAX_RANGES && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        lines->ranges_read++;
        if (start < lines->code_start) {
            unit->discarded_end = MAX(unit->discarded_end, end);
        } else if (start < end) {
            range_index_add(index, start, end, value);
            kept = true;
        }
    }
    return kept;
}

static void index_units(struct source_lines *lines)
{
    struct unit unit = {0};
    uint8_t type;

    for (Dwarf_CU *cu = NULL; dwarf_get_units(lines->dwarf, cu, &cu, NULL, &type, &unit.die, NULL) == 0;) {
        unit.discarded_end = 0;
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            add_ranges(lines, &unit, &unit.die, &lines->unit_ranges, lines->units->len))
            g_array_append_val(lines->units, unit);
    }
    range_index_seal(&lines->unit_ranges);
}

struct source_lines *source_lines_new(Elf *elf, Elf *alternate, GStringChunk *strings)
{
    Dwarf *dwarf = safe_elf_has_dwarf(elf) ? safe_elf_dwarf(elf) : NULL;

    if (!dwarf)
        return NULL;

    struct source_lines *lines = g_new(struct source_lines, 1);
    *lines = (struct source_lines){
        .dwarf = dwarf,
        .alternate = alternate ? safe_elf_dwarf(alternate) : NULL,
        .strings = strings,
        .names = die_names_new(),
        .units = g_array_new(false, false, sizeof(struct unit)),
        .code_start = safe_elf_code_start(elf),
    };
    if (lines->alternate)
        dwarf_setalt(dwarf, lines->alternate);
    index_units(lines);
    return lines;
}

void source_lines_free(struct source_lines *lines)
{
    if (!lines)
        return;
    for (size_t i = 0; i < lines->units->len; i++) {
        struct unit *unit = &g_array_index(lines->units, struct unit, i);
        g_clear_pointer(&unit->scopes, g_array_unref);
        g_clear_pointer(&unit->paths, g_hash_table_unref);
        range_index_clear(&unit->scope_ranges);
    }
    g_array_unref(lines->units);
    range_index_clear(&lines->unit_ranges);
    die_names_free(lines->names);
    dwarf_end(lines->dwarf);
    dwarf_end(lines->alternate);
    g_free(lines);
}

static uint32_t index_scope(Dwarf_Die *die, uint32_t outer, void *context)
{
    const struct indexing *indexing = context;
    struct unit *unit = indexing->unit;
    int tag = dwarf_tag(die);
    bool inlined = tag == DW_TAG_inlined_subroutine;
    struct scope scope = {.die = *die, .caller = inlined ? outer : DIE_NO_SCOPE};

    if (!inlined && tag != DW_TAG_subprogram)
        return outer;
    if (inlined && outer == DIE_NO_SCOPE)
        return DIE_SKIP_CHILDREN;
    /* A function without code may still hold a lambda that has some. */
    if (!add_ranges(indexing->lines, unit, die, &unit->scope_ranges, unit->scopes->len) && !inlined)
        return DIE_NO_SCOPE;
    g_array_append_val(unit->scopes, scope);
    return unit->scopes->len - 1;
}

static struct unit *unit_at(struct source_lines *lines, uint64_t address)
{
    uint32_t index;

    if (!range_index_find(&lines->unit_ranges, address, &index))
        return NULL;

    struct unit *unit = &g_array_index(lines->units, struct unit, index);
    if (!unit->scopes) {
        unit->scopes = g_array_new(false, false, sizeof(struct scope));
        unit->paths = g_hash_table_new(NULL, NULL);
        die_walk(&unit->die, index_scope, &(struct indexing){lines, unit});
        range_index_seal(&unit->scope_ranges);
    }
    return unit;
}

static const char *full_path(struct source_lines *lines, struct unit *unit, const char *name)
{
    if (!name)
        return NULL;

    char *path = g_hash_table_lookup(unit->paths, name);
    if (!path && strnlen(name, PATH_MAX) < PATH_MAX) {
        const char *folder = die_string(&unit->die, DW_AT_comp_dir);
        bool joins = name[0] != '/' && folder && folder[0] == '/' && strnlen(folder, PATH_MAX) < PATH_MAX;
        g_autofree char *joined = joins ? g_build_filename(folder, name, NULL) : NULL;
        path = g_string_chunk_insert_const(lines->strings, joined ? joined : name);
        g_hash_table_insert(unit->paths, (void *)name, path);
    }
    return path;
}

static struct source_frame place_of_address(struct source_lines *lines, struct unit *unit, uint64_t address)
{
    /* libdw sorts the rows of discarded code in among those of the code that is really there. */
    Dwarf_Line *row = address > unit->discarded_end ? dwarf_getsrc_die(&unit->die, address) : NULL;
    int line;

    if (!row || dwarf_lineno(row, &line) != 0 || line < 0)
        return (struct source_frame){0};
    return (struct source_frame){.file = full_path(lines, unit, dwarf_linesrc(row, NULL, NULL)),
                                 .line = (unsigned)line};
}

static struct source_frame place_of_call(struct source_lines *lines, struct unit *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;

    if (!dwarf_hasattr(inlined, DW_AT_call_file) || dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
        return (struct source_frame){0};
    const char *name = dwarf_filesrc(files, die_number(inlined, DW_AT_call_file), NULL, NULL);
    return (struct source_frame){.file = full_path(lines, unit, name),
                                 .line = (unsigned)die_number(inlined, DW_AT_call_line)};
}

static const char *scope_name(struct source_lines *lines, struct scope *scope)
{
    if (!scope->named) {
        g_autofree char *name = die_names_function(lines->names, &scope->die);
        scope->name = name ? g_string_chunk_insert_const(lines->strings, name) : NULL;
        scope->named = true;
    }
    return scope->name;
}

size_t source_lines_resolve(struct source_lines *lines, uint64_t address, const char *symbol,
                            struct source_frame frames[SYMBOLS_MAX_INLINED])
{
    struct unit *unit = unit_at(lines, address);
    struct scope *scope = NULL;
    size_t count = 0;
    uint32_t index;

    if (!unit)
        return 0;
    if (range_index_find(&unit->scope_ranges, address, &index))
        scope = &g_array_index(unit->scopes, struct scope, index);

    struct source_frame frame = place_of_address(lines, unit, address);
    /* Of too long a chain, the frames just inside the outermost one are left out. */
    while (scope && scope->caller != DIE_NO_SCOPE) {
        if (count < SYMBOLS_MAX_INLINED - 1) {
            frame.function = scope_name(lines, scope);
            frames[count++] = frame;
        }
        frame = place_of_call(lines, unit, &scope->die);
        scope = &g_array_index(unit->scopes, struct scope, scope->caller);
    }
    frame.function = symbol || !scope ? symbol : scope_name(lines, scope);
    if (count == 0 && !frame.function && !frame.file)
        return 0;
    frames[count] = frame;
    return count + 1;
}
