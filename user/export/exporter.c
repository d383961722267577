#include "export/exporter.h"

#include <errno.h>
#include <malloc.h>

#include "base/proc.h"
#include "base/signals.h"
#include "cli/complain.h"
#include "cli/session.h"
#include "export/http.h"
#include "export/metrics.h"
#include "export/report_dir.h"
#include "export/report_page.h"
#include "model/containers.h"
#include "stack/module_file.h"

#define TEND_EVERY_NS (200 * NS_PER_MS)
#define SWEEP_EVERY_NS (5 * NS_PER_SECOND)

struct exporter {
    struct catalog *catalog;
    struct analysis *analysis;
    struct tracer *tracer;
    struct roster *roster;
    struct spool *log, *files;
    struct listening listening;
    struct pages *pages;
    struct http *http;
    GHashTable *recently_mapped; /* the modules that were in use at the last sweep */
};

static void exporter_close(struct exporter *exporter)
{
    http_stop(exporter->http);
    pages_free(exporter->pages);
    close_fd(&exporter->listening.socket);
    tracer_stop(exporter->tracer);
    spool_free(exporter->files);
    spool_free(exporter->log);
    roster_free(exporter->roster);
    analysis_free(exporter->analysis);
    catalog_free(exporter->catalog);
    g_clear_pointer(&exporter->recently_mapped, g_hash_table_destroy);
}

static bool write_log_line(UNUSED void *context, const struct parcel *parcel)
{
    return !write_whole(STDOUT_FILENO, parcel->text);
}

/* Returns NULL, or why not. What is quick to check comes before any probe. */
static char *exporter_open(struct exporter *exporter, const struct options *options,
                           const struct export_settings *settings)
{
    char *error = listen_open(&exporter->listening, settings->address);

    if (error)
        return error;
    struct report_dir *dir = settings->report_dir
                                 ? report_dir_open(settings->report_dir, settings->report_dir_bytes, &error)
                                 : NULL;
    if (error)
        return error;
    exporter->catalog = catalog_new(options->max_stacks);
    exporter->analysis = analysis_new(exporter->catalog, options->limits, options->checks);
    exporter->tracer = tracer_start(exporter->analysis, options->helper, &error);
    /* No thread may be older than the helper: it is a fork, and would inherit the thread's locks. */
    exporter->files = dir ? spool_new(report_dir_write, dir, report_dir_close) : NULL;
    exporter->log = spool_new(write_log_line, NULL, NULL);
    exporter->roster = roster_new(exporter->analysis, settings->roster, exporter->log, exporter->files);
    exporter->recently_mapped = g_hash_table_new(NULL, NULL);
    return error;
}

/* One that does not exist may be made later, but a misspelt one would leave us blind in silence. */
static bool cgroup_exists(const char *cgroup)
{
    g_autofree char *path =
        g_strconcat(g_str_has_prefix(cgroup, CGROUP_MOUNT) ? "" : CGROUP_MOUNT, cgroup, NULL);

    return g_file_test(path, G_FILE_TEST_IS_DIR);
}

static bool discover(struct tracer *tracer, const char *cgroup)
{
    int error = tracer_discover(tracer, cgroup);

    if (error == -EPERM)
        complain("only root may watch every process. Run gputrace with sudo, or give -p");
    else if (error)
        complain("cannot watch for GPU processes: %s. Try `gputrace doctor`, or give -p", g_strerror(-error));
    else if (cgroup && !cgroup_exists(cgroup))
        complain("the cgroup %s is not under " CGROUP_MOUNT
                 " now. If that is a surprise, compare it with /proc/PID/cgroup",
                 cgroup);
    return !error;
}

/* An open file keeps its symbols in memory and its container's file system mounted. One that a running
 * process has unloaded stays open, since a finding may yet need its names. */
static void close_unused_modules(struct exporter *exporter)
{
    g_autoptr(GHashTable) before = exporter->recently_mapped;
    GHashTable *mapped = exporter->recently_mapped = g_hash_table_new(NULL, NULL);
    const struct dossier *dossier;
    struct module *module;
    bool closed_some = false;

    FOR_EACH_VALUE(dossier, exporter->analysis->running)
        FOR_EACH_ITEM(module, dossier->process->modules)
            g_hash_table_add(mapped, module);
    FOR_EACH_ITEM(module, catalog_modules(exporter->catalog)) {
        if (!module->file || module == exporter->tracer->vdso || g_hash_table_contains(mapped, module) ||
            g_hash_table_contains(before, module))
            continue;
        module_close_file(module);
        closed_some = true;
    }
    if (closed_some)
        malloc_trim(0);
}

static GString *build_page(void *context, enum page_id id)
{
    struct exporter *exporter = context;

    tracer_catch_up(exporter->tracer);
    return id == PAGE_METRICS ? metrics_page(exporter->roster)
                              : report_page(exporter->roster, exporter->tracer);
}

/* Goes on when the last process has ended, so that its end is scraped. */
static void serve(struct exporter *exporter, int signals)
{
    struct pollfd sources[] = {{signals, POLLIN, 0}, {pages_fd(exporter->pages), POLLIN, 0}};
    uint64_t next_tend = 0;
    uint64_t next_sweep = 0;

    while (!sources[0].revents && !exporter->tracer->failed) {
        tracer_step(exporter->tracer, sources, ARRAY_SIZE(sources), 0);
        uint64_t now = monotonic_ns();
        if (now >= next_tend) {
            roster_tend(exporter->roster, now);
            next_tend = monotonic_ns() + TEND_EVERY_NS;
        }
        if (now >= next_sweep) {
            close_unused_modules(exporter);
            next_sweep = now + SWEEP_EVERY_NS;
        }
        pages_supply(exporter->pages, build_page, exporter);
    }
}

int exporter_run(const struct options *options, const struct export_settings *settings)
{
    /* Before any thread starts, so that each inherits the mask. */
    AUTO_CLOSE int signals = signals_take_for_stopping(0);
    __attribute__((cleanup(exporter_close))) struct exporter exporter = {.listening.socket = -1};
    g_autofree char *error = exporter_open(&exporter, options, settings);

    if (error) {
        complain("%s", error);
        return STATUS_FAILED;
    }
    if (options->pids->len ? !attach_or_complain(exporter.tracer, options->pids)
                           : !discover(exporter.tracer, settings->cgroup))
        return STATUS_FAILED;
    exporter.pages = pages_new();
    exporter.http = http_start(&exporter.listening, exporter.pages, settings->serves_reports);
    if (!exporter.http) {
        complain("cannot start the HTTP server. Raise the limits on open files and on threads");
        return STATUS_FAILED;
    }
    complain("serving metrics at http://%s/metrics", exporter.listening.address);
    serve(&exporter, signals);
    g_clear_pointer(&exporter.http, http_stop);
    tracer_catch_up(exporter.tracer);
    roster_finish(exporter.roster);
    if (!exporter.tracer->failed)
        return 0;
    complain("tracing failed: the helper process ended. Start gputrace export again");
    return STATUS_FAILED;
}
