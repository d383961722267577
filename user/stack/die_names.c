#include "stack/die_names.h"

#include <dwarf.h>
#include <glib.h>
#include <string.h>

#include "stack/demangle.h"
#include "stack/die.h"

#define MAX_REFERENCES 8
#define MAX_QUALIFIERS 16
#define MAX_PART_LENGTH 1024

struct nested_die {
    Dwarf_Die die;
    uint32_t parent;
};

/* An entry does not point at its parent, so a unit is walked once to learn them all. */
struct die_names {
    GHashTable *units; /* Dwarf_CU -> GArray of struct nested_die, in the order of the file */
};

struct declaration {
    Dwarf_Die die;
    const char *name;
    const char *linkage_name;
};

struct die_names *die_names_new(void)
{
    struct die_names *names = g_new(struct die_names, 1);

    names->units = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return names;
}

void die_names_free(struct die_names *names)
{
    g_hash_table_unref(names->units);
    g_free(names);
}

static uint32_t record_parent(Dwarf_Die *die, uint32_t parent, void *context)
{
    struct nested_die nested = {*die, parent};
    GArray *dies = context;
    int tag = dwarf_tag(die);

    if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
        return parent;
    g_array_append_val(dies, nested);
    return dies->len - 1;
}

static int compare_place(const void *left, const void *right)
{
    const char *a = ((const struct nested_die *)left)->die.addr;
    const char *b = ((const struct nested_die *)right)->die.addr;

    return (a > b) - (a < b);
}

static bool is_plain_c(Dwarf_Die *unit)
{
    uint64_t language = die_number(unit, DW_AT_language);

    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

static bool find_parent(struct die_names *names, Dwarf_Die *die, Dwarf_Die *parent)
{
    GArray *dies = g_hash_table_lookup(names->units, die->cu);
    struct nested_die key = {.die = *die};
    Dwarf_Die unit;
    guint index;

    if (!dies) {
        dies = g_array_new(false, false, sizeof(key));
        g_hash_table_insert(names->units, die->cu, dies);
        if (dwarf_diecu(die, &unit, NULL, NULL) && !is_plain_c(&unit))
            die_walk(&unit, record_parent, dies);
    }
    if (!g_array_binary_search(dies, &key, compare_place, &index))
        return false;
    index = g_array_index(dies, struct nested_die, index).parent;
    if (index == DIE_NO_SCOPE)
        return false;
    *parent = g_array_index(dies, struct nested_die, index).die;
    return true;
}

/* An inlined copy refers to the function's definition, and that to its declaration in a class. */
static struct declaration find_declaration(const Dwarf_Die *start)
{
    struct declaration found = {.die = *start};
    Dwarf_Attribute link;
    Dwarf_Die next;

    for (int i = 0; i < MAX_REFERENCES; i++) {
        if (!found.name)
            found.name = die_string(&found.die, DW_AT_name);
        if (!found.linkage_name)
            found.linkage_name = die_string(&found.die, DW_AT_linkage_name);
        if (!found.linkage_name)
            found.linkage_name = die_string(&found.die, DW_AT_MIPS_linkage_name);
        if ((!dwarf_attr(&found.die, DW_AT_abstract_origin, &link) &&
             !dwarf_attr(&found.die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &next))
            break;
        found.die = next;
    }
    return found;
}

static const char *describe_unnamed(Dwarf_Die *scope, const GString *inner)
{
    if (dwarf_tag(scope) == DW_TAG_namespace)
        return "(anonymous namespace)";
    return g_str_has_prefix(inner->str, "operator()") ? "{lambda}" : "{unnamed type}";
}

static void prepend_part(GString *text, const char *part)
{
    if (text->len)
        g_string_prepend(text, "::");
    g_string_prepend_len(text, part, (gssize)strnlen(part, MAX_PART_LENGTH));
}

char *die_names_function(struct die_names *names, Dwarf_Die *function)
{
    g_autoptr(GString) text = g_string_new(NULL);
    Dwarf_Die scope = *function;

    for (int i = 0; i < MAX_QUALIFIERS; i++) {
        struct declaration declaration = find_declaration(&scope);

        /* In C, a linkage name is an internal alias such as __GI_exit. */
        if (declaration.linkage_name && g_str_has_prefix(declaration.linkage_name, "_Z")) {
            g_autofree char *whole = demangle_symbol(declaration.linkage_name);
            /* The parts say more than a name that does not demangle. */
            if (!g_str_has_prefix(whole, "_Z") || !declaration.name) {
                if (i == 0)
                    return g_steal_pointer(&whole);
                prepend_part(text, whole);
                break;
            }
        }
        if (i == 0 && !declaration.name)
            return NULL;
        prepend_part(text, declaration.name ? declaration.name : describe_unnamed(&scope, text));
        if (!find_parent(names, &declaration.die, &scope))
            break;
    }
    return g_strdup(text->str);
}
