/* The messages and field numbers are those of pprof's profile.proto. A message's repeated fields may
 * come in any order, so each part is appended as it is met. */
#include "output/pprof.h"

#include <string.h>
#include <zlib.h>

#include "check/memory.h"
#include "model/containers.h"
#include "output/escape.h"
#include "stack/query.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_DEFAULT_TYPE = 14
};
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

#define GZIP_WINDOW_BITS (15 + 16)

struct pprof {
    GByteArray *profile;
    GHashTable *strings, *functions; /* to their index or id */
    uint64_t last_id;
};

/* Modules and places to their ids, for one analysis. */
struct pprof_part {
    struct pprof *pprof;
    GHashTable *ids;
};

static void put_varint(GByteArray *out, uint64_t value)
{
    do {
        uint8_t byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        g_byte_array_append(out, &byte, 1);
    } while (value >>= 7);
}

static void put_number(GByteArray *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static void put_bytes(GByteArray *out, unsigned field, const void *bytes, size_t size)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, size);
    g_byte_array_append(out, bytes, (guint)size);
}

/* A message of two numbers, in its fields 1 and 2. */
static void put_pair(GByteArray *out, unsigned field, uint64_t first, uint64_t second)
{
    g_autoptr(GByteArray) pair = g_byte_array_new();

    put_number(pair, 1, first);
    put_number(pair, 2, second);
    put_bytes(out, field, pair->data, pair->len);
}

/* pprof shows these on a terminal, so they are escaped as ours are. */
static uint64_t string_index(struct pprof *pprof, const char *raw)
{
    g_autofree char *text = escape_for_terminal(raw ?: "");
    void *index;

    if (g_hash_table_lookup_extended(pprof->strings, text, NULL, &index))
        return GPOINTER_TO_SIZE(index);
    size_t added = g_hash_table_size(pprof->strings);
    put_bytes(pprof->profile, PROFILE_STRING, text, strlen(text));
    g_hash_table_insert(pprof->strings, g_steal_pointer(&text), GSIZE_TO_POINTER(added));
    return added;
}

struct pprof *pprof_new(void)
{
    static const char *const types[][2] = {{"host", "bytes"}, {"device", "bytes"}, {"handles", "count"}};
    struct pprof *pprof = g_new(struct pprof, 1);

    *pprof = (struct pprof){g_byte_array_new(), g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                            g_hash_table_new(NULL, NULL), 0};
    string_index(pprof, "");
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        uint64_t name = string_index(pprof, types[i][0]);
        put_pair(pprof->profile, PROFILE_SAMPLE_TYPE, name, string_index(pprof, types[i][1]));
    }
    put_number(pprof->profile, PROFILE_DEFAULT_TYPE, string_index(pprof, types[0][0]));
    return pprof;
}

void pprof_free(struct pprof *pprof)
{
    if (!pprof)
        return;
    g_byte_array_unref(pprof->profile);
    g_hash_table_destroy(pprof->strings);
    g_hash_table_destroy(pprof->functions);
    g_free(pprof);
}

/* Returns whether `key` has no id yet, and its message is still to be written. */
static bool find_id(struct pprof *pprof, GHashTable *ids, const void *key, uint64_t *id)
{
    if ((*id = GPOINTER_TO_SIZE(g_hash_table_lookup(ids, key))))
        return false;
    *id = ++pprof->last_id;
    g_hash_table_insert(ids, (void *)key, GSIZE_TO_POINTER(*id));
    return true;
}

static uint64_t function_id(struct pprof *pprof, const struct source_frame *source)
{
    uint64_t name = string_index(pprof, source->function);
    uint64_t file = string_index(pprof, source->file);
    g_autoptr(GByteArray) function = g_byte_array_new();
    uint64_t id;

    if (!find_id(pprof, pprof->functions, GSIZE_TO_POINTER(name << 32 | file), &id))
        return id;
    put_number(function, FUNCTION_ID, id);
    put_number(function, FUNCTION_NAME, name);
    put_number(function, FUNCTION_FILE, file);
    put_bytes(pprof->profile, PROFILE_FUNCTION, function->data, function->len);
    return id;
}

static uint64_t mapping_id(struct pprof_part *part, const struct module *module)
{
    g_autoptr(GByteArray) mapping = g_byte_array_new();
    uint64_t id;

    if (!find_id(part->pprof, part->ids, module, &id))
        return id;
    put_number(mapping, MAPPING_ID, id);
    put_number(mapping, MAPPING_LIMIT, module->end);
    put_number(mapping, MAPPING_FILE, string_index(part->pprof, module->path));
    put_number(mapping, MAPPING_BUILD_ID, string_index(part->pprof, module->build_id));
    put_number(mapping, MAPPING_HAS_FUNCTIONS, true);
    put_bytes(part->pprof->profile, PROFILE_MAPPING, mapping->data, mapping->len);
    return id;
}

static uint64_t location_id(struct pprof_part *part, const struct place *place)
{
    g_autoptr(GByteArray) location = g_byte_array_new();
    const struct names *names = place_names(place);
    uint64_t id;

    if (!find_id(part->pprof, part->ids, place, &id))
        return id;
    put_number(location, LOCATION_ID, id);
    if (place->module)
        put_number(location, LOCATION_MAPPING, mapping_id(part, place->module));
    put_number(location, LOCATION_ADDRESS, place->offset);
    for (size_t i = 0; i < names->count; i++)
        if (names->frames[i].function)
            put_pair(location, LOCATION_LINE, function_id(part->pprof, &names->frames[i]),
                     names->frames[i].line);
    put_bytes(part->pprof->profile, PROFILE_LOCATION, location->data, location->len);
    return id;
}

/* pprof charges a sample to its innermost frame, which should be the one that is to blame. */
static void add_sample(struct pprof_part *part, const struct memory_site *site, const char *process)
{
    g_autoptr(GByteArray) sample = g_byte_array_new();
    const struct place *blamed = stack_blame(site->stack, site->entry_roles);
    bool has_begun = false;

    for (size_t i = 0; site->stack && i < site->stack->depth; i++)
        if ((has_begun |= site->stack->frames[i] == blamed))
            put_number(sample, SAMPLE_LOCATION, location_id(part, site->stack->frames[i]));
    put_number(sample, SAMPLE_VALUE, site->is_host ? site->bytes : 0);
    put_number(sample, SAMPLE_VALUE, site->is_host ? 0 : site->bytes);
    put_number(sample, SAMPLE_VALUE, site->is_host ? 0 : site->count);
    uint64_t key = string_index(part->pprof, "process");
    put_pair(sample, SAMPLE_LABEL, key, string_index(part->pprof, process));
    put_bytes(part->pprof->profile, PROFILE_SAMPLE, sample->data, sample->len);
}

void pprof_add(struct pprof *pprof, const struct analysis *analysis)
{
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    struct pprof_part part = {pprof, ids};
    const struct dossier *dossier;

    FOR_EACH_ITEM(dossier, analysis->dossiers) {
        struct memory_summary *summary = memory_summarize(dossier);
        g_autofree char *process =
            g_strdup_printf("%s %d", process_name(dossier->process), dossier->process->pid);
        for (guint i = 0; i < summary->sites->len; i++)
            add_sample(&part, &g_array_index(summary->sites, struct memory_site, i), process);
        memory_summary_free(summary);
    }
}

bool pprof_write(const struct pprof *pprof, FILE *file)
{
    z_stream stream = {.next_in = pprof->profile->data, .avail_in = pprof->profile->len};

    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        return false;
    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
    g_autofree uint8_t *packed = stream.next_out = g_malloc(stream.avail_out);
    bool written = deflate(&stream, Z_FINISH) == Z_STREAM_END &&
                   fwrite(packed, 1, stream.total_out, file) == stream.total_out;
    deflateEnd(&stream);
    return written && !fflush(file);
}
