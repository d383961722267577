#include "record/encoder.h"

#include <string.h>

#include "api/spec.h"

struct defined_place {
    const struct place *place;
    uint64_t names_hash; /* of what was last stored; 0 for no names */
};

void encoder_init(struct encoder *encoder, const struct catalog *catalog)
{
    *encoder = (struct encoder){
        .catalog = catalog,
        .definitions = g_string_new(NULL),
        .events = g_string_new(NULL),
        .place_numbers = g_array_new(false, true, sizeof(uint32_t)),
        .places = g_array_new(false, false, sizeof(struct defined_place)),
    };
}

void encoder_clear(struct encoder *encoder)
{
    g_string_free(encoder->definitions, true);
    g_string_free(encoder->events, true);
    g_array_unref(encoder->place_numbers);
    g_array_unref(encoder->places);
}

static void put_varint(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

static void put_bytes(GString *out, const char *bytes, size_t size)
{
    put_varint(out, size);
    if (size)
        g_string_append_len(out, bytes, (gssize)size);
}

/* Leaves one byte for the length, which is nearly always enough. */
static size_t begin_sized(GString *out)
{
    g_string_append_c(out, 0);
    return out->len;
}

static void end_sized(GString *out, size_t start)
{
    size_t size = out->len - start;

    for (; size >= 0x80; size >>= 7) {
        out->str[start - 1] = (char)(size | 0x80);
        g_string_insert_c(out, (gssize)start++, 0);
    }
    out->str[start - 1] = (char)size;
}

static uint64_t load_unsigned(const void *at, size_t size)
{
    switch (size) {
    case sizeof(uint8_t):
        return *(const uint8_t *)at;
    case sizeof(uint16_t):
        return *(const uint16_t *)at;
    case sizeof(uint32_t):
        return *(const uint32_t *)at;
    default:
        return *(const uint64_t *)at;
    }
}

/* Modules and stacks are defined in the catalog's order, so that a replay numbers them alike. */
static uint32_t define_module(struct encoder *encoder, const struct module *module)
{
    while (module && encoder->modules < module->id)
        encoder_define(encoder, ENTRY_MODULE, catalog_modules(encoder->catalog)->pdata[encoder->modules++]);
    return module ? module->id : 0;
}

uint32_t encoder_define_place(struct encoder *encoder, const struct place *place)
{
    if (encoder->place_numbers->len <= place->id)
        g_array_set_size(encoder->place_numbers, place->id + 1);
    uint32_t *number = &g_array_index(encoder->place_numbers, uint32_t, place->id);

    if (!*number) {
        define_module(encoder, place->module);
        encoder_define(encoder, ENTRY_PLACE,
                       &(struct place_entry){place->module, place->offset, place->kind});
        g_array_append_vals(encoder->places, &(struct defined_place){place, 0}, 1);
        *number = encoder->places->len;
    }
    return *number;
}

static uint32_t define_stack(struct encoder *encoder, const struct stack *wanted)
{
    while (wanted && encoder->stacks < wanted->id) {
        const struct stack *stack = catalog_stack_by_id(encoder->catalog, ++encoder->stacks);
        for (size_t i = 0; i < stack->depth; i++)
            encoder_define_place(encoder, stack->frames[i]);
        encoder_define(encoder, ENTRY_STACK, &(struct stack_entry){stack->cut, stack->frames, stack->depth});
    }
    return wanted ? wanted->id : 0;
}

static uint32_t define_call(struct encoder *encoder, uint16_t id)
{
    if (!encoder->call_numbers[id]) {
        const struct api *api = api_get(api_of_call(id));
        const struct call *call = call_by_id(id);
        uint32_t row = (uint32_t)(call - api_find_call(api, call->symbol));
        encoder_define(encoder, ENTRY_CALL, &(struct call_entry){api->name, call->symbol, row});
        encoder->call_numbers[id] = ++encoder->calls;
    }
    return encoder->call_numbers[id];
}

static void put_fields(struct encoder *encoder, GString *out, const struct field *fields, const char *owner);

static void put_list(struct encoder *encoder, GString *out, const struct field *list, const char *items,
                     size_t count)
{
    put_varint(out, count);
    for (size_t i = 0; i < count; i++) {
        size_t start = begin_sized(out);
        put_fields(encoder, out, list->items, items + i * list->size);
        end_sized(out, start);
    }
}

static void put_field(struct encoder *encoder, GString *out, const struct field *field, const char *owner)
{
    const void *at = owner + field->offset;
    const void *count = owner + field->count_offset;

    switch (field->kind) {
    case FIELD_UNSIGNED:
    case FIELD_FLAG:
        put_varint(out, load_unsigned(at, field->size));
        break;
    case FIELD_SIGNED:
        put_varint(out, zigzag(field->size == sizeof(int32_t) ? *(const int32_t *)at : *(const int64_t *)at));
        break;
    case FIELD_TEXT:
    case FIELD_OPTIONAL_TEXT: {
        const char *text = *(const char *const *)at;
        put_bytes(out, text, text ? strlen(text) + 1 : 0);
        break;
    }
    case FIELD_BYTES:
        put_bytes(out, *(const char *const *)at, *(const size_t *)count);
        break;
    case FIELD_LIST:
        put_list(encoder, out, field, *(const char *const *)at, *(const size_t *)count);
        break;
    case FIELD_MODULE:
        put_varint(out, define_module(encoder, *(const struct module *const *)at));
        break;
    case FIELD_PLACE:
        put_varint(out, encoder_define_place(encoder, *(const struct place *const *)at));
        break;
    case FIELD_STACK:
        put_varint(out, define_stack(encoder, *(const struct stack *const *)at));
        break;
    case FIELD_CALL:
        put_varint(out, define_call(encoder, *(const uint16_t *)at));
        break;
    case FIELD_NONE:
        break;
    }
}

static void put_fields(struct encoder *encoder, GString *out, const struct field *fields, const char *owner)
{
    for (; fields->kind; fields++)
        put_field(encoder, out, fields, owner);
}

/* Whatever `entry` refers to must be defined already, or its definition would land inside this one. */
void encoder_define(struct encoder *encoder, enum entry_type type, const void *entry)
{
    put_varint(encoder->definitions, type);
    size_t start = begin_sized(encoder->definitions);
    put_fields(encoder, encoder->definitions, entry_fields(type), entry);
    end_sized(encoder->definitions, start);
}

void encoder_add_event(struct encoder *encoder, const struct event *event)
{
    GString *out = encoder->events;

    put_varint(out, ENTRY_FIRST_EVENT + event->type);
    size_t start = begin_sized(out);
    put_varint(out, zigzag((int64_t)(event->time - encoder->last_time)));
    encoder->last_time = event->time;
    put_fields(encoder, out, event_head_fields, (const char *)event);
    put_fields(encoder, out, entry_fields(ENTRY_FIRST_EVENT + event->type), (const char *)event);
    end_sized(out, start);
}

static uint64_t hash_name(uint64_t hash, const char *name)
{
    return hash_word(hash + 1, name ? g_str_hash(name) : 0);
}

static uint64_t hash_names(const struct names *names)
{
    uint64_t hash = names->callee ? hash_name(0, names->callee) : 0;

    for (const struct source_frame *frame = names->frames; frame < names->frames + names->count; frame++)
        hash = hash_word(hash_name(hash_name(hash, frame->function), frame->file), frame->line);
    return hash;
}

bool encoder_name_next_place(struct encoder *encoder)
{
    if (encoder->named == encoder->places->len)
        return false;
    struct defined_place *defined = &g_array_index(encoder->places, struct defined_place, encoder->named++);
    const struct names *names = place_names(defined->place);
    uint64_t hash = hash_names(names);

    if (hash != defined->names_hash)
        encoder_define(encoder, ENTRY_NAMES,
                       &(struct names_entry){defined->place, names->callee, names->frames, names->count});
    defined->names_hash = hash;
    return true;
}
