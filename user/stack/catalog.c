#include "stack/catalog.h"

#include <string.h>

#include "bpf/records.h"
#include "model/containers.h"
#include "stack/module_file.h"

struct catalog {
    size_t max_stacks;
    GPtrArray *modules, *stacks;
    GHashTable *modules_by_key, *places, *stacks_by_frames;
    GStringChunk *strings;
};

static guint hash_place(const void *key)
{
    const struct place *place = key;

    return (guint)hash_word((uintptr_t)place->module + place->kind, place->offset);
}

static gboolean places_equal(const void *left, const void *right)
{
    const struct place *a = left;
    const struct place *b = right;

    return a->module == b->module && a->offset == b->offset && a->kind == b->kind;
}

static void free_place(void *place)
{
    g_free(((struct place *)place)->names);
    g_free(place);
}

static guint hash_stack(const void *stack)
{
    return ((const struct stack *)stack)->hash;
}

static gboolean stacks_equal(const void *left, const void *right)
{
    const struct stack *a = left;
    const struct stack *b = right;

    return a->depth == b->depth && a->cut == b->cut &&
           !memcmp(a->frames, b->frames, a->depth * sizeof(void *));
}

static void free_module(void *module)
{
    module_file_free(((struct module *)module)->file);
    g_free(module);
}

struct catalog *catalog_new(size_t max_stacks)
{
    struct catalog *catalog = g_new(struct catalog, 1);

    *catalog = (struct catalog){
        .max_stacks = max_stacks,
        .modules = g_ptr_array_new_with_free_func(free_module),
        .stacks = g_ptr_array_new_with_free_func(g_free),
        .modules_by_key = g_hash_table_new(g_int64_hash, g_int64_equal),
        .places = g_hash_table_new_full(hash_place, places_equal, free_place, NULL),
        .stacks_by_frames = g_hash_table_new(hash_stack, stacks_equal),
        .strings = g_string_chunk_new(4096),
    };
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    g_hash_table_destroy(catalog->stacks_by_frames);
    g_hash_table_destroy(catalog->places);
    g_hash_table_destroy(catalog->modules_by_key);
    g_ptr_array_unref(catalog->stacks);
    g_ptr_array_unref(catalog->modules);
    g_string_chunk_free(catalog->strings);
    g_free(catalog);
}

struct module *catalog_add_module(struct catalog *catalog, const struct module *module)
{
    struct module *added = g_memdup2(module, sizeof(*module));

    added->path = g_string_chunk_insert_const(catalog->strings, module->path);
    added->name = strrchr(added->path, '/') ? strrchr(added->path, '/') + 1 : added->path;
    added->build_id = g_string_chunk_insert_const(catalog->strings, module->build_id ?: "");
    g_ptr_array_add(catalog->modules, added);
    added->id = catalog->modules->len;
    g_hash_table_replace(catalog->modules_by_key, &added->key, added);
    return added;
}

struct module *catalog_find_module(const struct catalog *catalog, uint64_t key)
{
    return g_hash_table_lookup(catalog->modules_by_key, &key);
}

const GPtrArray *catalog_modules(const struct catalog *catalog)
{
    return catalog->modules;
}

const struct place *catalog_place(struct catalog *catalog, const struct module *module, uint64_t offset,
                                  enum place_kind kind)
{
    struct place wanted = {.module = module, .offset = offset, .kind = kind};
    struct place *place = g_hash_table_lookup(catalog->places, &wanted);

    if (!place) {
        place = g_memdup2(&wanted, sizeof(wanted));
        place->id = g_hash_table_size(catalog->places) + 1;
        g_hash_table_add(catalog->places, place);
    }
    return place;
}

bool catalog_is_full(const struct catalog *catalog)
{
    return catalog->stacks->len >= catalog->max_stacks;
}

const struct stack *catalog_stack(struct catalog *catalog, const struct place *const *frames, size_t depth,
                                  bool cut)
{
    size_t size = sizeof(struct stack) + MIN(depth, STACK_MAX_FRAMES) * sizeof(void *);
    struct stack *wanted = g_alloca(size);
    uint64_t hash = cut;

    wanted->depth = (uint16_t)MIN(depth, STACK_MAX_FRAMES);
    wanted->cut = cut || depth > STACK_MAX_FRAMES;
    for (size_t i = 0; i < wanted->depth; i++) {
        wanted->frames[i] = frames[i];
        hash = hash_word(hash, frames[i]->id);
    }
    wanted->hash = (uint32_t)hash;

    struct stack *stack = g_hash_table_lookup(catalog->stacks_by_frames, wanted);
    if (stack || catalog_is_full(catalog))
        return stack;
    wanted->id = catalog->stacks->len + 1;
    stack = g_memdup2(wanted, size);
    g_ptr_array_add(catalog->stacks, stack);
    g_hash_table_add(catalog->stacks_by_frames, stack);
    return stack;
}

const struct stack *catalog_stack_by_id(const struct catalog *catalog, uint32_t id)
{
    return id && id <= catalog->stacks->len ? catalog->stacks->pdata[id - 1] : NULL;
}

void catalog_allow_download(struct catalog *catalog)
{
    const struct module *module;
    struct place *place;
    bool more_names = false;

    FOR_EACH_ITEM(module, catalog->modules)
        more_names |= module->file && module_file_allow_download(module->file);
    if (!more_names)
        return;
    FOR_EACH_VALUE(place, catalog->places)
        if (place->module && place->module->file)
            g_clear_pointer(&place->names, g_free);
}

static const char *append_string(char **end, const char *text)
{
    const char *copy = text ? *end : NULL;

    if (text)
        *end = stpcpy(*end, text) + 1;
    return copy;
}

static size_t string_bytes(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

void place_set_names(const struct place *place, const struct source_frame *frames, size_t count,
                     const char *callee)
{
    size_t size = sizeof(struct names) + count * sizeof(*frames) + string_bytes(callee);

    for (size_t i = 0; i < count; i++)
        size += string_bytes(frames[i].function) + string_bytes(frames[i].file);
    struct names *names = g_malloc(size);
    char *end = (char *)&names->frames[count];
    names->count = count;
    names->callee = append_string(&end, callee);
    for (size_t i = 0; i < count; i++) {
        names->frames[i].function = append_string(&end, frames[i].function);
        names->frames[i].file = append_string(&end, frames[i].file);
        names->frames[i].line = frames[i].line;
    }
    g_free(place->names);
    ((struct place *)place)->names = names;
}

const struct names *place_names(const struct place *place)
{
    static const struct names none;
    struct source_frame frames[SYMBOLS_MAX_INLINED];

    if (place->names)
        return place->names;
    struct symbols *symbols = place->module ? module_file_symbols(place->module->file) : NULL;
    if (!symbols)
        return &none;
    bool returns = place->kind == PLACE_RETURN;
    size_t count = symbols_resolve(symbols, place->offset - returns, frames);
    place_set_names(place, frames, count, returns ? symbols_callee(symbols, place->offset) : NULL);
    return place->names;
}
