#include "record/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <zstd.h>

#include "api/spec.h"
#include "base/words.h"
#include "record/encoder.h"

#define CHUNK_BYTES (256u << 10)
#define LEAST_CHUNKS 8   /* under the cap, so that the last one to be refused is a small part */
#define ENDING_BYTES 256 /* kept free under the cap for the entries that tell of it */
#define COMPRESSION_LEVEL 1
#define IDLE_FLUSH_NS (10 * NS_PER_SECOND)

enum recorder_state { RECORDER_WRITING, RECORDER_CAPPED, RECORDER_FAILED };

struct recorder {
    struct analysis *analysis;
    FILE *file;
    ZSTD_CCtx *packer;
    GByteArray *packed;
    struct encoder encoder;
    uint64_t most_bytes, written;
    size_t chunk_bytes;
    uint64_t held, dropped; /* events, not counting ticks */
    uint64_t last_flush;
    enum recorder_state state;
    int error;
    bool is_finished;
    char *shortfall;
};

static void fail(struct recorder *recorder, int error)
{
    recorder->state = RECORDER_FAILED;
    recorder->error = error;
}

static void write_bytes(struct recorder *recorder, const void *bytes, size_t size)
{
    if (fwrite(bytes, 1, size, recorder->file) != size || fflush(recorder->file))
        fail(recorder, errno);
    recorder->written += size;
}

static void store_le32(uint8_t *at, uint32_t value)
{
    for (size_t i = 0; i < sizeof(value); i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

/* Empties `entries`. False if they would take the file past `most_bytes`. */
static bool write_chunk(struct recorder *recorder, GString *entries, uint64_t most_bytes)
{
    size_t room = ZSTD_compressBound(entries->len);

    if (room > CHUNK_MAX_BYTES) {
        fail(recorder, EMSGSIZE);
        return true;
    }
    uint8_t *chunk = g_byte_array_set_size(recorder->packed, CHUNK_HEADER_BYTES + room)->data;
    size_t size =
        ZSTD_compress2(recorder->packer, chunk + CHUNK_HEADER_BYTES, room, entries->str, entries->len);
    g_string_truncate(entries, 0);
    if (ZSTD_isError(size)) {
        fail(recorder, ENOMEM);
        return true;
    }
    if (recorder->written + CHUNK_HEADER_BYTES + size > most_bytes)
        return false;
    store_le32(chunk, (uint32_t)size);
    store_le32(chunk + sizeof(uint32_t), ~(uint32_t)size);
    write_bytes(recorder, chunk, CHUNK_HEADER_BYTES + size);
    return true;
}

static void write_end(struct recorder *recorder, struct end_entry end)
{
    g_string_truncate(recorder->encoder.definitions, 0);
    encoder_define(&recorder->encoder, ENTRY_END, &end);
    write_chunk(recorder, recorder->encoder.definitions, UINT64_MAX);
}

static void store(struct recorder *recorder, GString *entries)
{
    if (recorder->state != RECORDER_WRITING || !entries->len ||
        write_chunk(recorder, entries, recorder->most_bytes - ENDING_BYTES))
        return;
    /* Said at once, in case gputrace is killed before it can say how much was dropped. */
    recorder->state = RECORDER_CAPPED;
    write_end(recorder, (struct end_entry){.cap = recorder->most_bytes});
}

void recorder_flush(struct recorder *recorder)
{
    struct encoder *encoder = &recorder->encoder;

    if (recorder->is_finished)
        return;
    while (recorder->state == RECORDER_WRITING && encoder_name_next_place(encoder))
        if (encoder->definitions->len >= recorder->chunk_bytes)
            store(recorder, encoder->definitions);
    store(recorder, encoder->definitions);
    store(recorder, encoder->events);
    if (recorder->state != RECORDER_WRITING)
        recorder->dropped += recorder->held;
    recorder->held = 0;
    recorder->last_flush = recorder->analysis->now;
    encoder->last_time = 0;
}

static void record_event(void *context, const struct event *event)
{
    struct recorder *recorder = context;
    struct encoder *encoder = &recorder->encoder;
    bool is_tick = event->type == EVENT_TICK;

    if (recorder->is_finished)
        return;
    /* Before the event, so that what the checks named for the previous one is stored ahead of it. */
    if (encoder->events->len + encoder->definitions->len >= recorder->chunk_bytes)
        recorder_flush(recorder);
    if (recorder->state != RECORDER_WRITING) {
        recorder->dropped += !is_tick;
        return;
    }
    encoder_add_event(encoder, event);
    recorder->held += !is_tick;
    if (is_tick && (recorder->held || time_between(recorder->last_flush, event->time) >= IDLE_FLUSH_NS))
        recorder_flush(recorder);
}

/* Two checks name an address that is in no stack. A replay has no files to look it up in. */

static void define_address(struct recorder *recorder, const struct loaded *loaded, uint64_t address)
{
    if (loaded && address >= loaded->start && address < loaded->end)
        encoder_define_place(&recorder->encoder, catalog_place(recorder->analysis->catalog, loaded->module,
                                                               address - loaded->bias, PLACE_EXACT));
}

static void define_unloaded_code(struct recorder *recorder, const struct image *image, uint64_t address)
{
    for (size_t i = 0; i < MIN(image->unloaded_count, MAX_UNLOADED); i++)
        define_address(recorder, &image->unloaded[i].loaded, address);
}

static void define_exit_handler(struct recorder *recorder, const struct image *image)
{
    uint64_t handler = image->teardown.last_handler;

    if (handler)
        define_address(recorder, layout_at(&image->layout, handler), handler);
}

/* A program may have thousands of exit handlers, so only one that faults or calls a runtime is named. */
static void define_loose_places(void *context, const struct dossier *dossier, const struct event *event)
{
    struct recorder *recorder = context;
    bool is_call = event->type == EVENT_CALL;

    if (recorder->state != RECORDER_WRITING)
        return;
    if (event->type == EVENT_SIGNAL || (is_call && api_of_call(event->call.call) < GPU_API_COUNT))
        define_exit_handler(recorder, dossier->process->image);
    if (event->type == EVENT_SIGNAL && event->signal.has_address)
        define_unloaded_code(recorder, dossier->process->image, event->signal.address);
}

static void write_beginning(struct recorder *recorder)
{
    uint8_t header[RECORDING_HEADER_BYTES] = RECORDING_MAGIC;
    struct settings_entry settings = {GPUTRACE_VERSION, recorder->analysis->limits,
                                      recorder->analysis->settings};

    store_le32(header + RECORDING_MAGIC_BYTES, RECORDING_VERSION);
    write_bytes(recorder, header, sizeof(header));
    encoder_define(&recorder->encoder, ENTRY_SETTINGS, &settings);
    store(recorder, recorder->encoder.definitions);
}

struct recorder *recorder_new(struct analysis *analysis, FILE *file, uint64_t most_bytes)
{
    struct recorder *recorder = g_new0(struct recorder, 1);

    recorder->analysis = analysis;
    recorder->file = file;
    recorder->most_bytes = MAX(most_bytes, RECORDING_LEAST_LIMIT);
    recorder->chunk_bytes = MIN(CHUNK_BYTES, recorder->most_bytes / LEAST_CHUNKS);
    recorder->packed = g_byte_array_new();
    recorder->packer = ZSTD_createCCtx();
    encoder_init(&recorder->encoder, analysis->catalog);
    if (recorder->packer) {
        ZSTD_CCtx_setParameter(recorder->packer, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
        ZSTD_CCtx_setParameter(recorder->packer, ZSTD_c_checksumFlag, true);
        write_beginning(recorder);
    } else {
        fail(recorder, ENOMEM);
    }
    analysis_listen(analysis,
                    (struct listener){recorder, .event = record_event, .applying = define_loose_places});
    return recorder;
}

static char *describe_shortfall(const struct recorder *recorder)
{
    if (recorder->state == RECORDER_CAPPED)
        return g_strdup_printf("the recording reached its limit of %s, and lacks the last %" PRIu64
                               " events. Raise --record-limit",
                               words_for_bytes(recorder->most_bytes).text, recorder->dropped);
    return g_strdup_printf("the recording could not be written (%s), and lacks the last %" PRIu64
                           " events. Make room, or record to another disk",
                           g_strerror(recorder->error), recorder->dropped);
}

/* These follow the end: a download can take long, and the recording is whole without them. */
static void add_downloaded_names(struct recorder *recorder)
{
    struct encoder *encoder = &recorder->encoder;

    catalog_allow_download(recorder->analysis->catalog);
    encoder->named = 0;
    for (bool more = true; more && recorder->state == RECORDER_WRITING;) {
        more = encoder_name_next_place(encoder);
        if (encoder->definitions->len >= (more ? recorder->chunk_bytes : 1) &&
            !write_chunk(recorder, encoder->definitions, recorder->most_bytes))
            return;
    }
}

const char *recorder_finish(struct recorder *recorder)
{
    if (recorder->is_finished)
        return recorder->shortfall;
    recorder_flush(recorder);
    if (recorder->state == RECORDER_CAPPED)
        write_end(recorder, (struct end_entry){recorder->most_bytes, recorder->dropped});
    else if (recorder->state == RECORDER_WRITING)
        write_end(recorder, (struct end_entry){0});
    recorder->is_finished = true;
    if (recorder->state != RECORDER_WRITING)
        recorder->shortfall = describe_shortfall(recorder);
    else
        add_downloaded_names(recorder);
    return recorder->shortfall;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    encoder_clear(&recorder->encoder);
    ZSTD_freeCCtx(recorder->packer);
    g_byte_array_unref(recorder->packed);
    g_free(recorder->shortfall);
    g_free(recorder);
}
