#include "stack/die.h"

#include <dwarf.h>
#include <stdbool.h>

#include "base/util.h"

#define MAX_DEPTH 256

static bool may_hold_function(int tag)
{
    switch (tag) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return true;
    default:
        return false;
    }
}

void die_walk(Dwarf_Die *unit, die_visitor *visit, void *context)
{
    Dwarf_Die path[MAX_DEPTH];
    uint32_t scopes[MAX_DEPTH] = {DIE_NO_SCOPE};
    const char *last = unit->addr;
    size_t depth = 0;

    if (dwarf_child(unit, &path[0]) != 0)
        return;
    /* Entries lie in the order of the walk, so a step back is damage, and could repeat without end. */
    while ((const char *)path[depth].addr > last) {
        Dwarf_Die *die = &path[depth];
        uint32_t inner =
            may_hold_function(dwarf_tag(die)) ? visit(die, scopes[depth], context) : DIE_SKIP_CHILDREN;

        last = die->addr;
        if (inner != DIE_SKIP_CHILDREN && depth + 1 < MAX_DEPTH && dwarf_child(die, &path[depth + 1]) == 0) {
            scopes[++depth] = inner;
            continue;
        }
        while (dwarf_siblingof(&path[depth], &path[depth]) != 0)
            if (depth-- == 0)
                return;
    }
}

static int next_attribute(UNUSED Dwarf_Attribute *attribute, UNUSED void *context)
{
    return DWARF_CB_OK;
}

const char *die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    if (!dwarf_attr(die, name, &attribute))
        return NULL;
    /* libdw checks that a string within the entry ends only when it steps over it. */
    if (dwarf_whatform(&attribute) == DW_FORM_string && dwarf_getattrs(die, next_attribute, NULL, 0) != 1)
        return NULL;
    return dwarf_formstring(&attribute);
}

uint64_t die_number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}
