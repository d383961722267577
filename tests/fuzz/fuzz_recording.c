/* A recording, through the model and the checks to the report. No mutation survives a checksum, so an
 * input that does not begin as a recording does is taken as entries, and packed here. */
#include "fuzz.h"
#include "output/report.h"
#include "record/chunks.h"
#include "record/decoder.h"
#include "record/replay.h"

#define ROOM_TO_GROW 32
#define LONGEST_RUN 8

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

static bool is_packed(const uint8_t *data, size_t size)
{
    return size && data[0] == (uint8_t)RECORDING_MAGIC[0];
}

static void append_le32(GByteArray *out, uint32_t value)
{
    g_byte_array_append(out, (const uint8_t *)&(uint32_t){GUINT32_TO_LE(value)}, sizeof(value));
}

static GByteArray *pack(const uint8_t *entries, size_t size)
{
    static ZSTD_CCtx *packer;
    GByteArray *out = g_byte_array_new();
    g_autofree uint8_t *frame = g_malloc(ZSTD_compressBound(size));

    packer = packer ?: ZSTD_createCCtx();
    size_t packed =
        ZSTD_compressCCtx(packer, frame, ZSTD_compressBound(size), entries, size, ZSTD_minCLevel());
    g_byte_array_append(out, (const uint8_t *)RECORDING_MAGIC, RECORDING_MAGIC_BYTES);
    append_le32(out, RECORDING_VERSION);
    append_le32(out, (uint32_t)packed);
    append_le32(out, ~(uint32_t)packed);
    return g_byte_array_append(out, frame, (guint)packed);
}

static void build_finding(UNUSED void *context, const struct dossier *dossier, const struct finding *finding)
{
    json_object_put(report_finding(dossier, finding));
}

static void replay_bytes(const uint8_t *data, size_t size)
{
    AUTO_FCLOSE FILE *file = open_bytes(data, size);
    g_autofree char *error = NULL;
    struct replay *replay = replay_open(file, &error);

    REQUIRE(!replay != !error);
    if (!replay)
        return;
    struct analysis *analysis = replay_analysis(replay);
    replay_first_pid(replay);
    analysis_listen(analysis, (struct listener){.finding = build_finding});
    error = replay_run(replay);
    g_autoptr(json_object) report = report_build(analysis);
    exercise_report(report, draw_report);
    replay_free(replay);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GByteArray) packed = is_packed(data, size) ? NULL : pack(data, size);

    replay_bytes(packed ? packed->data : data, packed ? packed->len : size);
    return 0;
}

/* Where each entry begins, and where the last one ends. `first_event` is an index into these. */
static GPtrArray *find_entries(const uint8_t *data, size_t size, guint *first_event)
{
    GPtrArray *starts = g_ptr_array_new();

    *first_event = 0;
    for (struct cursor rest = {data, data + size, false}; !rest.failed;) {
        g_ptr_array_add(starts, (void *)rest.at);
        if (cursor_varint(&rest) >= ENTRY_FIRST_EVENT && !*first_event)
            *first_event = starts->len - 1;
        cursor_sized(&rest);
    }
    return starts;
}

/* Changes the fields or the type, and keeps the length true. */
static void append_mutated(GByteArray *out, struct cursor entry, GRand *random)
{
    uint8_t type = (uint8_t)cursor_varint(&entry) & 0x7f;
    struct cursor fields = cursor_sized(&entry);
    size_t size = MIN((size_t)(fields.end - fields.at), 0x3fff - ROOM_TO_GROW);
    g_autofree uint8_t *body = memcpy(g_malloc0(size + ROOM_TO_GROW), fields.at, size);

    if (!g_rand_int_range(random, 0, 8))
        type = (uint8_t)(ENTRY_FIRST_EVENT + g_rand_int_range(random, 0, EVENT_TYPE_COUNT));
    else
        size = LLVMFuzzerMutate(body, size, size + ROOM_TO_GROW);
    g_byte_array_append(out, (uint8_t[]){type, (uint8_t)(size | 0x80), (uint8_t)(size >> 7)}, 3);
    g_byte_array_append(out, body, (guint)size);
}

/* Works on whole entries, mostly events: blind changes seldom get past the decoder. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    enum { MUTATE, MUTATE_TOO, INSERT_MUTATED, INSERT_RUN, DROP_RUN, MUTATE_BLINDLY, CHOICES };
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    guint first_event;
    g_autoptr(GPtrArray) entries = find_entries(data, size, &first_event);
    const uint8_t **starts = (const uint8_t **)entries->pdata;
    int count = (int)entries->len - 1;
    int choice = g_rand_int_range(random, 0, CHOICES);

    if (is_packed(data, size) || (int)first_event >= count || choice == MUTATE_BLINDLY)
        return LLVMFuzzerMutate(data, size, most);
    int least = g_rand_int_range(random, 0, 4) ? (int)first_event : 0;
    int at = g_rand_int_range(random, least, count);
    int from = choice <= MUTATE_TOO ? at : g_rand_int_range(random, least, count);
    int run = g_rand_int_range(random, 1, LONGEST_RUN);
    int resume = choice <= MUTATE_TOO ? at + 1 : choice == DROP_RUN ? MIN(at + run, count) : at;
    g_autoptr(GByteArray) out = g_byte_array_append(g_byte_array_new(), data, (guint)(starts[at] - data));

    if (choice <= INSERT_MUTATED)
        append_mutated(out, (struct cursor){starts[from], starts[from + 1], false}, random);
    else if (choice == INSERT_RUN)
        g_byte_array_append(out, starts[from], (guint)(starts[MIN(from + run, count)] - starts[from]));
    g_byte_array_append(out, starts[resume], (guint)(starts[count] - starts[resume]));
    if (out->len)
        memcpy(data, out->data, MIN(out->len, most));
    return MIN(out->len, most);
}
