#include "record/replay.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "api/spec.h"
#include "base/words.h"
#include "model/containers.h"
#include "record/chunks.h"
#include "record/decoder.h"

/* Roughly what a definition takes in memory, beside its own bytes. */
#define DEFINITION_OVERHEAD 128

struct replay {
    struct chunks chunks;
    struct cursor rest; /* of the latest chunk */
    struct decoder decoder;
    struct catalog *catalog;
    struct analysis *analysis; /* NULL until the settings have been read */
    uint64_t last_time, defined_bytes;
    bool has_ended;
    struct end_entry end;
    char *error;
};

union definition {
    struct settings_entry settings;
    struct module module;
    struct place_entry place;
    struct names_entry names;
    struct stack_entry stack;
    struct call_entry call;
    struct end_entry end;
};

static void refuse(struct replay *replay, const char *problem)
{
    uint64_t good = replay->chunks.start;

    if (replay->analysis && replay->analysis->dossiers->len)
        replay->error =
            g_strdup_printf("%s at byte %" PRIu64 ". Copy it again, or report on the part before, "
                            "which `head -c %" PRIu64 "` gives",
                            problem, good, good);
    else
        replay->error = g_strdup_printf(
            "%s at byte %" PRIu64 ", before its first event. Copy it again, or record again", problem, good);
}

static bool read_chunk(struct replay *replay)
{
    enum chunk_result result = chunks_read(&replay->chunks);
    const GByteArray *entries = replay->chunks.entries;

    if (result == CHUNK_DAMAGED)
        refuse(replay, "is damaged");
    else if (result == CHUNK_TOO_LARGE)
        refuse(replay, "has a chunk past the limit of 16 MiB");
    else if (result == CHUNK_UNREADABLE)
        replay->error = g_strdup_printf("cannot be read: %s. Copy it again", g_strerror(errno));
    if (result != CHUNK_READ)
        return false;
    replay->rest = (struct cursor){entries->data, entries->data + entries->len, false};
    replay->last_time = 0;
    return true;
}

static bool has_entry(struct replay *replay)
{
    return !replay->error && (replay->rest.at != replay->rest.end || read_chunk(replay));
}

static uint16_t find_call(const struct call_entry *entry)
{
    for (enum api_id id = 0; id < API_COUNT; id++) {
        const struct api *api = api_get(id);
        uint32_t rows = 0;
        for (size_t i = 0; !strcmp(api->name, entry->api) && i < api->call_count; i++)
            if (!strcmp(api->calls[i].symbol, entry->symbol) && rows++ == entry->row)
                return (uint16_t)call_id(api, &api->calls[i]);
    }
    return UNKNOWN_CALL;
}

static void define(struct replay *replay, enum entry_type type, const union definition *entry)
{
    struct decoder *defined = &replay->decoder;
    struct catalog *catalog = replay->catalog;

    switch (type) {
    case ENTRY_SETTINGS:
        replay->analysis = analysis_new(catalog, entry->settings.limits, entry->settings.checks);
        break;
    case ENTRY_MODULE:
        g_ptr_array_add(defined->modules, catalog_add_module(catalog, &entry->module));
        break;
    case ENTRY_PLACE:
        g_ptr_array_add(defined->places, (void *)catalog_place(catalog, entry->place.module,
                                                               entry->place.offset, entry->place.kind));
        break;
    case ENTRY_NAMES:
        place_set_names(entry->names.place, entry->names.frames, entry->names.count, entry->names.callee);
        break;
    case ENTRY_STACK:
        g_ptr_array_add(defined->stacks, (void *)catalog_stack(catalog, entry->stack.frames,
                                                               entry->stack.depth, entry->stack.cut));
        replay->defined_bytes += entry->stack.depth * sizeof(void *);
        break;
    case ENTRY_CALL:
        g_array_append_vals(defined->calls, &(uint16_t){find_call(&entry->call)}, 1);
        break;
    default:
        replay->end = entry->end;
        replay->has_ended = true;
        break;
    }
}

static bool take_definition(struct replay *replay, enum entry_type type, struct cursor *body)
{
    union definition entry;

    memset(&entry, 0, sizeof(entry));
    replay->defined_bytes += (uint64_t)(body->end - body->at) + DEFINITION_OVERHEAD;
    decoder_read(&replay->decoder, body, entry_fields(type), &entry);
    if (body->failed ||
        (type == ENTRY_SETTINGS && !(entry.settings.limits.handles && entry.settings.limits.released)))
        return false;
    define(replay, type, &entry);
    return true;
}

static void read_event_head(struct replay *replay, struct cursor *body, struct event *event)
{
    event->time = replay->last_time += (uint64_t)unzigzag(cursor_varint(body));
    decoder_read(&replay->decoder, body, event_head_fields, event);
}

static bool names_unknown_call(const struct event *event)
{
    return (event->type == EVENT_CALL && event->call.call == UNKNOWN_CALL) ||
           (event->type == EVENT_RETURN && event->returned.call == UNKNOWN_CALL);
}

static bool take_event(struct replay *replay, uint64_t type, struct cursor *body)
{
    const struct field *fields = entry_fields(type);
    struct event event;

    memset(&event, 0, sizeof(event));
    read_event_head(replay, body, &event);
    if (fields) {
        event.type = (enum event_type)(type - ENTRY_FIRST_EVENT);
        decoder_read(&replay->decoder, body, fields, &event);
    }
    if (body->failed || (event.type == EVENT_LOAD && !event.load.module))
        return false;
    if (!fields || names_unknown_call(&event)) {
        /* An unknown call may have made or released any handle. */
        event.type = EVENT_GAP;
        event.gap = (struct gap_event){
            "the recording has calls or events that this release does not know; use a newer gputrace",
            .forgets = fields != NULL};
    }
    analysis_feed(replay->analysis, &event);
    return true;
}

static void take_entry(struct replay *replay)
{
    uint64_t type = cursor_varint(&replay->rest);
    struct cursor body = cursor_sized(&replay->rest);
    bool is_good = !body.failed && (type == ENTRY_SETTINGS) == !replay->analysis &&
                   (!replay->has_ended || type == ENTRY_END || type == ENTRY_NAMES);

    if (is_good && type >= ENTRY_FIRST_EVENT)
        is_good = take_event(replay, type, &body);
    else if (is_good && type < ENTRY_DEFINITION_COUNT)
        is_good = take_definition(replay, (enum entry_type)type, &body);
    decoder_drop_lists(&replay->decoder);
    if (!is_good)
        refuse(replay, "is damaged");
    else if (replay->defined_bytes > REPLAY_MAX_DEFINED_BYTES)
        refuse(replay, "passes the limit of 1 GiB of stacks and names");
    else if (replay->analysis->dossiers->len > REPLAY_MAX_PROCESSES)
        refuse(replay, "passes the limit of " G_STRINGIFY(REPLAY_MAX_PROCESSES) " processes");
}

static bool next_is_event(const struct replay *replay)
{
    struct cursor ahead = replay->rest;

    return replay->analysis && cursor_varint(&ahead) >= ENTRY_FIRST_EVENT;
}

static char *explain_emptiness(const struct replay *replay)
{
    if (replay->end.cap)
        return g_strdup("reached its size limit before its first event. Record again with a higher "
                        "--record-limit");
    if (replay->has_ended)
        return g_strdup("holds no process. Record again, and check that tracing starts");
    return g_strdup("is cut short before its first event. Copy it again, or record again");
}

struct replay *replay_open(FILE *file, char **error)
{
    struct replay *replay = g_new0(struct replay, 1);

    replay->catalog = catalog_new(SIZE_MAX);
    decoder_init(&replay->decoder);
    replay->error = chunks_open(&replay->chunks, file);
    while (has_entry(replay)) {
        if (next_is_event(replay))
            return replay;
        take_entry(replay);
    }
    *error = replay->error ?: explain_emptiness(replay);
    replay_free(replay);
    return NULL;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    analysis_free(replay->analysis);
    catalog_free(replay->catalog);
    decoder_clear(&replay->decoder);
    chunks_close(&replay->chunks);
    g_free(replay);
}

struct analysis *replay_analysis(const struct replay *replay)
{
    return replay->analysis;
}

pid_t replay_first_pid(const struct replay *replay)
{
    for (struct cursor ahead = replay->rest; ahead.at != ahead.end;) {
        uint64_t type = cursor_varint(&ahead);
        struct cursor body = cursor_sized(&ahead);
        cursor_varint(&body);
        if (type == ENTRY_FIRST_EVENT + EVENT_START)
            return (pid_t)unzigzag(cursor_varint(&body));
    }
    return 0;
}

static char *describe_cut(const struct replay *replay)
{
    struct words cap = words_for_bytes(replay->end.cap);

    if (!replay->has_ended)
        return g_strdup("the recording is cut short, so what happened after it was not seen");
    if (!replay->end.dropped_events)
        return g_strdup_printf("the recording reached its limit of %s, and the rest was dropped; raise "
                               "--record-limit",
                               cap.text);
    return g_strdup_printf("the recording reached its limit of %s, and the last %" PRIu64
                           " events were dropped; raise --record-limit",
                           cap.text, replay->end.dropped_events);
}

/* The first process answers for the descendants that may have started after the cut. */
static void mark_incomplete(struct replay *replay)
{
    g_autofree char *gap = describe_cut(replay);
    struct dossier *dossier;

    FOR_EACH_ITEM(dossier, replay->analysis->dossiers)
        if (!dossier_index || dossier->process->state == PROCESS_RUNNING)
            coverage_add_gap(&dossier->process->coverage, "%s", gap);
}

char *replay_run(struct replay *replay)
{
    while (has_entry(replay))
        take_entry(replay);
    if (replay->error)
        return g_steal_pointer(&replay->error);
    if (!replay->analysis->dossiers->len)
        return explain_emptiness(replay);
    if (!replay->has_ended || replay->end.cap)
        mark_incomplete(replay);
    return NULL;
}

bool is_recording(const char *path)
{
    char magic[RECORDING_MAGIC_BYTES];
    struct stat status;
    AUTO_FCLOSE FILE *file = !stat(path, &status) && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;

    return file && fread(magic, sizeof(magic), 1, file) && !memcmp(magic, RECORDING_MAGIC, sizeof(magic));
}
