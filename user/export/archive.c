#include "export/archive.h"

static const struct {
    size_t count, bytes;
} report_limits[INTEREST_COUNT] = {
    [INTEREST_FAULTY] = {200, 16 << 20},
    [INTEREST_USES_GPU] = {50, 4 << 20},
    [INTEREST_NONE] = {20, 1 << 20},
};

static void free_lingering(void *lingering)
{
    g_free(((struct lingering *)lingering)->series);
    g_free(lingering);
}

static void free_report(void *report)
{
    g_bytes_unref(((struct kept_report *)report)->json);
    g_free(report);
}

void archive_init(struct archive *archive, size_t max_series)
{
    *archive = (struct archive){
        .max_series = max_series,
        .lingering_by_pid = g_hash_table_new_full(NULL, NULL, NULL, free_lingering),
    };
}

void archive_clear(struct archive *archive)
{
    g_hash_table_destroy(archive->lingering_by_pid);
    for (enum interest interest = 0; interest < INTEREST_COUNT; interest++)
        g_queue_clear_full(&archive->reports[interest], free_report);
}

void archive_drop_series(struct archive *archive, pid_t pid)
{
    struct lingering *lingering = g_hash_table_lookup(archive->lingering_by_pid, GINT_TO_POINTER(pid));

    if (!lingering)
        return;
    archive->series_count -= lingering->series->count;
    g_queue_unlink(&archive->lingering[lingering->interest], &lingering->link);
    g_hash_table_remove(archive->lingering_by_pid, GINT_TO_POINTER(pid));
}

void archive_keep_series(struct archive *archive, struct lingering lingering)
{
    struct lingering *kept = g_memdup2(&lingering, sizeof(lingering));

    archive_drop_series(archive, kept->pid);
    kept->link = (GList){.data = kept};
    g_queue_push_tail_link(&archive->lingering[kept->interest], &kept->link);
    g_hash_table_insert(archive->lingering_by_pid, GINT_TO_POINTER(kept->pid), kept);
    archive->series_count += kept->series->count;
    for (size_t interest = INTEREST_COUNT; interest-- > 0;) {
        const struct lingering *oldest;
        while (archive->series_count > archive->max_series &&
               (oldest = g_queue_peek_head(&archive->lingering[interest]))) {
            archive->series_dropped += oldest->series->count;
            archive_drop_series(archive, oldest->pid);
        }
    }
}

void archive_expire(struct archive *archive, uint64_t now)
{
    const struct lingering *oldest;

    for (enum interest interest = 0; interest < INTEREST_COUNT; interest++)
        while ((oldest = g_queue_peek_head(&archive->lingering[interest])) && oldest->until <= now)
            archive_drop_series(archive, oldest->pid);
}

void archive_keep_report(struct archive *archive, enum interest interest, struct kept_report report)
{
    GQueue *reports = &archive->reports[interest];
    size_t *bytes = &archive->report_bytes[interest];

    g_queue_push_tail(reports, g_memdup2(&report, sizeof(report)));
    *bytes += g_bytes_get_size(report.json);
    while (reports->length > report_limits[interest].count ||
           (reports->length > 1 && *bytes > report_limits[interest].bytes)) {
        struct kept_report *oldest = g_queue_pop_head(reports);
        *bytes -= g_bytes_get_size(oldest->json);
        free_report(oldest);
        archive->reports_dropped++;
    }
}
