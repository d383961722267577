#include "stack/layout.h"

#define LOADED(layout, i) (&g_array_index((layout)->modules, struct loaded, i))

void layout_init(struct layout *layout)
{
    layout->modules = g_array_new(false, false, sizeof(struct loaded));
}

void layout_clear(struct layout *layout)
{
    g_clear_pointer(&layout->modules, g_array_unref);
}

void layout_copy(struct layout *to, const struct layout *from)
{
    g_array_set_size(to->modules, 0);
    g_array_append_vals(to->modules, from->modules->data, from->modules->len);
}

static guint first_ending_after(const struct layout *layout, uint64_t address)
{
    guint low = 0;

    for (guint high = layout->modules->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (LOADED(layout, middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool layout_add(struct layout *layout, const struct module *module, uint64_t bias)
{
    struct loaded added = {module, bias, bias + module->start, bias + module->end};
    guint at = first_ending_after(layout, added.start);

    if (added.start >= added.end)
        return false;
    while (at < layout->modules->len && LOADED(layout, at)->start < added.end) {
        if (LOADED(layout, at)->module == module && LOADED(layout, at)->bias == bias)
            return false;
        g_array_remove_index(layout->modules, at);
    }
    g_array_insert_val(layout->modules, at, added);
    return true;
}

void layout_remove(struct layout *layout, const struct loaded *loaded)
{
    g_array_remove_index(layout->modules, (guint)(loaded - LOADED(layout, 0)));
}

const struct loaded *layout_at(const struct layout *layout, uint64_t address)
{
    guint at = first_ending_after(layout, address);

    return at < layout->modules->len && LOADED(layout, at)->start <= address ? LOADED(layout, at) : NULL;
}

const struct module *layout_module_at(const struct layout *layout, uint64_t address)
{
    const struct loaded *loaded = layout_at(layout, address);

    return loaded ? loaded->module : NULL;
}

const struct loaded *layout_within(const struct layout *layout, uint64_t start, uint64_t end)
{
    guint at = first_ending_after(layout, start);

    if (at < layout->modules->len && LOADED(layout, at)->start < start)
        at++;
    return at < layout->modules->len && LOADED(layout, at)->end <= end ? LOADED(layout, at) : NULL;
}

unsigned layout_roles(const struct layout *layout)
{
    unsigned roles = 0;

    for (guint i = 0; i < layout->modules->len; i++)
        roles |= LOADED(layout, i)->module->roles;
    return roles;
}
