/* Recordings spelled out byte by byte as docs/recordings.md has them: of other releases, and damaged. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <zstd.h>

#include <cmocka.h>

#include "output/report.h"
#include "record/replay.h"

#define HEADER "\x89gputrace\r\n\x1a\1\0\0\0"
#define BYTES(literal) literal, sizeof(literal) - 1

/* Each is a type, a length and fields. An event's begin with its time, pid, tid and stack. */
#define SETTINGS "\0\5\0\x7f\x7f\0\0"
#define START "\x22\4\2\x0e\x0e\0"      /* of process 7 */
#define EXIT "\x26\6\2\x0e\x0e\0\x80\6" /* with 3 */
#define END "\6\0"

struct outcome {
    json_object *report, *process;
    char *error;
};

static void clear_outcome(struct outcome *outcome)
{
    json_object_put(outcome->report);
    g_free(outcome->error);
}

#define OUTCOME __attribute__((cleanup(clear_outcome))) struct outcome

static GString *add_chunk(GString *file, const char *entries, size_t size)
{
    g_autoptr(GString) frame = g_string_set_size(g_string_new(NULL), ZSTD_compressBound(size));
    ZSTD_CCtx *packer = ZSTD_createCCtx();

    ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, true);
    uint32_t packed = (uint32_t)ZSTD_compress2(packer, frame->str, frame->len, entries, size);
    uint32_t header[] = {GUINT32_TO_LE(packed), GUINT32_TO_LE(~packed)};
    ZSTD_freeCCtx(packer);
    return g_string_append_len(g_string_append_len(file, (char *)header, sizeof(header)), frame->str, packed);
}

static GString *new_file(const char *entries, size_t size)
{
    return add_chunk(g_string_new_len(BYTES(HEADER)), entries, size);
}

static struct outcome replay_file(const char *bytes, size_t size)
{
    AUTO_FCLOSE FILE *file = fmemopen((void *)bytes, size, "r");
    struct outcome outcome = {0};
    struct replay *replay = replay_open(file, &outcome.error);

    if (replay && !(outcome.error = replay_run(replay))) {
        outcome.report = report_build(replay_analysis(replay));
        outcome.process = json_object_array_get_idx(json_get(outcome.report, "processes"), 0);
    }
    replay_free(replay);
    return outcome;
}

static struct outcome replay_entries(const char *entries, size_t size)
{
    g_autoptr(GString) file = new_file(entries, size);

    return replay_file(file->str, file->len);
}

static void expect_error(struct outcome outcome, const char *words)
{
    if (!outcome.error || !strstr(outcome.error, words))
        fail_msg("'%s' is not in '%s'", words, outcome.error ?: "no error");
    clear_outcome(&outcome);
}

static const char *first_gap(const struct outcome *outcome)
{
    assert_non_null(outcome->process);
    return json_as_text(
        json_object_array_get_idx(json_get(json_get(outcome->process, "coverage"), "gaps"), 0));
}

static void fields_that_an_earlier_release_lacked_are_zero(void **state UNUSED)
{
    OUTCOME outcome = replay_entries(BYTES(SETTINGS START EXIT END));

    assert_string_equal(first_gap(&outcome), "");
    assert_int_equal(json_get_number(outcome.process, "pid"), 7);
    assert_int_equal(json_get_number(json_get(outcome.process, "end"), "exit_code"), 3);
}

static void fields_and_definitions_of_a_later_release_are_skipped(void **state UNUSED)
{
    OUTCOME outcome = replay_entries(BYTES(SETTINGS "\x1f\3new"
                                                    "\x22\x09\2\x0e\x0e\0\0\x0a"
                                                    "new" EXIT END));

    assert_string_equal(first_gap(&outcome), "");
    assert_int_equal(json_get_number(outcome.process, "ppid"), 5);
}

static void an_event_of_a_later_release_is_a_gap(void **state UNUSED)
{
    OUTCOME outcome = replay_entries(BYTES(SETTINGS START "\x7f\2\2\x0e" EXIT END));

    assert_non_null(strstr(first_gap(&outcome), "use a newer gputrace"));
}

static void a_call_of_a_later_release_is_a_gap(void **state UNUSED)
{
    OUTCOME known =
        replay_entries(BYTES(SETTINGS "\5\x12\7opencl\0\11clFinish\0" START "\x2c\5\2\x0e\x0e\0\1" END));
    OUTCOME later =
        replay_entries(BYTES(SETTINGS "\5\x12\7opencl\0\11clFuture\0" START "\x2c\5\2\x0e\x0e\0\1" END));

    assert_string_equal(first_gap(&known), "");
    assert_non_null(strstr(first_gap(&later), "use a newer gputrace"));
}

static void expect_list(void *seen, const struct event *event)
{
    *(bool *)seen |= event->type == EVENT_THREADS && event->threads.threads && !event->threads.count;
}

static void an_empty_list_is_not_a_null_pointer(void **state UNUSED)
{
    g_autoptr(GString) bytes = new_file(BYTES(SETTINGS START "\x37\2\2\x0e" END));
    AUTO_FCLOSE FILE *file = fmemopen(bytes->str, bytes->len, "r");
    char *error = NULL;
    struct replay *replay = replay_open(file, &error);
    bool seen = false;

    analysis_listen(replay_analysis(replay), (struct listener){&seen, .event = expect_list});
    assert_null(replay_run(replay));
    assert_true(seen);
    replay_free(replay);
}

static void entries_that_make_no_sense_are_damage(void **state UNUSED)
{
    // clang-format off
    static const struct {
        const char *entries;
        size_t size;
    } cases[] = {
        {BYTES(START END)},                                      /* no settings */
        {BYTES(SETTINGS SETTINGS START END)},
        {BYTES(SETTINGS START END EXIT)},
        {BYTES(SETTINGS START "\x26\x7f")},                      /* longer than its chunk */
        {BYTES(SETTINGS START "\x26\4\2\x0e\x0e\1")},            /* an undefined stack */
        {BYTES(SETTINGS START "\x28\4\2\x0e\x0e\0")},            /* a load without a module */
        {BYTES(SETTINGS START "\x2c\5\2\x0e\x0e\0\1")},          /* an undefined call */
        {BYTES(SETTINGS START "\4\4\0\1\1\0")},                  /* a stack with no place in it */
        {BYTES(SETTINGS START "\4\6\0\xff\xff\xff\xff\x0f")},    /* and with four billion */
        {BYTES(SETTINGS START "\1\3\2ab")},                      /* text without its NUL */
        {BYTES(SETTINGS START "\x26\6\2\x80\x80\x80\x80\x10")},  /* a PID past 32 bits */
        {BYTES(SETTINGS START "\x26\12\xff\xff\xff\xff\xff\xff\xff\xff\xff\2")},
    };
    // clang-format on

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_error(replay_entries(cases[i].entries, cases[i].size), "is damaged at byte 16");
}

static GString *new_file_of_three_chunks(size_t *first_end)
{
    GString *file = new_file(BYTES(SETTINGS START));

    *first_end = file->len;
    return add_chunk(add_chunk(file, BYTES(EXIT)), BYTES(END));
}

static void no_cut_passes_for_whole(void **state UNUSED)
{
    size_t first_end;
    g_autoptr(GString) file = new_file_of_three_chunks(&first_end);

    for (size_t size = 1; size < first_end; size++)
        expect_error(replay_file(file->str, size), "is cut short");
    for (size_t size = first_end; size < file->len; size++) {
        OUTCOME outcome = replay_file(file->str, size);
        assert_non_null(strstr(first_gap(&outcome), "cut short"));
    }
}

static void no_changed_byte_goes_unnoticed(void **state UNUSED)
{
    size_t first_end;
    g_autoptr(GString) file = new_file_of_three_chunks(&first_end);

    for (size_t i = 0; i < file->len; i++) {
        file->str[i] ^= 0x41;
        expect_error(replay_file(file->str, file->len), i < 12 ? "neither" : i < 16 ? "newer" : " at byte ");
        file->str[i] ^= 0x41;
    }
}

static void a_chunk_past_the_limit_is_refused_unread(void **state UNUSED)
{
    const size_t size = (16 << 20) + 1;
    g_autofree char *zeroes = g_malloc0(size);

    expect_error(replay_file(BYTES(HEADER "\1\0\0\1\xfe\xff\xff\xfe")), "limit of 16 MiB");
    expect_error(replay_entries(zeroes, size), "limit of 16 MiB");
}

static void endless_definitions_are_refused(void **state UNUSED)
{
    g_autoptr(GString) entries = g_string_new_len(BYTES(SETTINGS START));
    g_autoptr(GString) file = new_file(entries->str, entries->len);

    g_string_truncate(entries, 0);
    g_string_append_len(entries, BYTES("\2\x80\x80\x80\4")); /* a place of 8 MiB */
    memset(g_string_set_size(entries, 5 + (8 << 20))->str + 5, 0, 8 << 20);
    g_autoptr(GString) chunk = add_chunk(g_string_new(NULL), entries->str, entries->len);
    for (size_t i = 0; i < REPLAY_MAX_DEFINED_BYTES / (8 << 20); i++)
        g_string_append_len(file, chunk->str, (gssize)chunk->len);
    expect_error(replay_file(file->str, file->len), "limit of 1 GiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_that_an_earlier_release_lacked_are_zero),
        cmocka_unit_test(fields_and_definitions_of_a_later_release_are_skipped),
        cmocka_unit_test(an_event_of_a_later_release_is_a_gap),
        cmocka_unit_test(a_call_of_a_later_release_is_a_gap),
        cmocka_unit_test(an_empty_list_is_not_a_null_pointer),
        cmocka_unit_test(entries_that_make_no_sense_are_damage),
        cmocka_unit_test(no_cut_passes_for_whole),
        cmocka_unit_test(no_changed_byte_goes_unnoticed),
        cmocka_unit_test(a_chunk_past_the_limit_is_refused_unread),
        cmocka_unit_test(endless_definitions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
