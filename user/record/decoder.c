#include "record/decoder.h"

void decoder_init(struct decoder *decoder)
{
    *decoder = (struct decoder){
        .modules = g_ptr_array_new(),
        .places = g_ptr_array_new(),
        .stacks = g_ptr_array_new(),
        .calls = g_array_new(false, false, sizeof(uint16_t)),
        .lists = g_ptr_array_new_with_free_func(g_free),
    };
}

void decoder_clear(struct decoder *decoder)
{
    g_ptr_array_unref(decoder->modules);
    g_ptr_array_unref(decoder->places);
    g_ptr_array_unref(decoder->stacks);
    g_array_unref(decoder->calls);
    g_ptr_array_unref(decoder->lists);
}

void decoder_drop_lists(struct decoder *decoder)
{
    g_ptr_array_set_size(decoder->lists, 0);
}

static bool require(struct cursor *cursor, bool condition)
{
    if (!condition) {
        cursor->failed = true;
        cursor->at = cursor->end;
    }
    return condition;
}

uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;

    for (unsigned shift = 0; require(cursor, cursor->at < cursor->end); shift += 7) {
        uint8_t byte = *cursor->at++;
        if (!require(cursor, shift < 63 || byte <= 1))
            break;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return 0;
}

static struct cursor take_bytes(struct cursor *cursor, uint64_t size)
{
    if (!require(cursor, size <= (uint64_t)(cursor->end - cursor->at)))
        size = 0;
    cursor->at += size;
    return (struct cursor){cursor->at - size, cursor->at, cursor->failed};
}

struct cursor cursor_sized(struct cursor *cursor)
{
    return take_bytes(cursor, cursor_varint(cursor));
}

static void store_number(void *at, size_t size, uint64_t value)
{
    if (size == sizeof(uint8_t))
        *(uint8_t *)at = (uint8_t)value;
    else if (size == sizeof(uint16_t))
        *(uint16_t *)at = (uint16_t)value;
    else if (size == sizeof(uint32_t))
        *(uint32_t *)at = (uint32_t)value;
    else
        *(uint64_t *)at = value;
}

static const void *look_up(struct cursor *cursor, const GPtrArray *defined, uint64_t number)
{
    return require(cursor, number <= defined->len) && number ? defined->pdata[number - 1] : NULL;
}

static const char *read_text(struct cursor *cursor, uint64_t size)
{
    struct cursor text = take_bytes(cursor, size);

    return text.at < text.end && require(cursor, !text.end[-1]) ? (const char *)text.at : NULL;
}

static void read_list(struct decoder *decoder, struct cursor *cursor, const struct field *list, char *owner,
                      uint64_t count)
{
    /* Even an empty list points somewhere, since its readers add its length to the pointer. */
    *(const void **)(owner + list->offset) = owner;
    if (!require(cursor, count <= list->most && count <= (uint64_t)(cursor->end - cursor->at)) || !count)
        return;
    char *items = g_malloc0_n(count, list->size);

    g_ptr_array_add(decoder->lists, items);
    *(const void **)(owner + list->offset) = items;
    *(size_t *)(owner + list->count_offset) = count;
    for (size_t i = 0; i < count && !cursor->failed; i++) {
        struct cursor item = cursor_sized(cursor);
        decoder_read(decoder, &item, list->items, items + i * list->size);
        require(cursor, !item.failed);
    }
}

/* Every field begins with a varint: its value, its length or its count. */
static void read_field(struct decoder *decoder, struct cursor *cursor, const struct field *field, char *owner)
{
    uint64_t number = cursor->at < cursor->end ? cursor_varint(cursor) : 0;
    void *at = owner + field->offset;

    switch (field->kind) {
    case FIELD_UNSIGNED:
    case FIELD_SIGNED:
        require(cursor, field->size == sizeof(number) || !(number >> 8 * field->size));
        store_number(at, field->size, field->kind == FIELD_SIGNED ? (uint64_t)unzigzag(number) : number);
        break;
    case FIELD_FLAG:
        *(bool *)at = number != 0;
        break;
    case FIELD_TEXT:
        *(const char **)at = read_text(cursor, number) ?: "";
        break;
    case FIELD_OPTIONAL_TEXT:
        *(const char **)at = read_text(cursor, number);
        break;
    case FIELD_BYTES:
        *(const char **)at = (const char *)take_bytes(cursor, number).at;
        *(size_t *)(owner + field->count_offset) = number;
        break;
    case FIELD_LIST:
        read_list(decoder, cursor, field, owner, number);
        break;
    case FIELD_MODULE:
        *(const struct module **)at = look_up(cursor, decoder->modules, number);
        break;
    case FIELD_PLACE:
        require(cursor, number);
        *(const struct place **)at = look_up(cursor, decoder->places, number);
        break;
    case FIELD_STACK:
        *(const struct stack **)at = look_up(cursor, decoder->stacks, number);
        break;
    case FIELD_CALL:
        if (require(cursor, number && number <= decoder->calls->len))
            *(uint16_t *)at = g_array_index(decoder->calls, uint16_t, number - 1);
        break;
    case FIELD_NONE:
        break;
    }
}

void decoder_read(struct decoder *decoder, struct cursor *cursor, const struct field *fields, void *owner)
{
    for (; fields->kind; fields++)
        read_field(decoder, cursor, fields, owner);
}
