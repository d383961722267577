/* Takes up processes that are already running. */
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "model/containers.h"
#include "trace/labels.h"
#include "trace/modules.h"
#include "trace/tracer.h"

struct survey {
    struct tracer *tracer;
    pid_t pid;
    uint64_t time;
    GArray *code; /* of struct mapped_file */
};

static void note_mapping(const struct proc_mapping *mapping, void *context)
{
    struct survey *survey = context;
    const struct mapped_file *file = &mapping->file;
    struct event event = {EVENT_MEMORY,
                          survey->pid,
                          survey->pid,
                          survey->time,
                          NULL,
                          .memory = {MEMORY_MAP, .protection = (uint32_t)mapping->protection,
                                     .start = file->start, .length = file->length}};

    if (file->inode)
        event.memory.facts = mapping->shared && !(mapping->protection & PROT_WRITE)
                                 ? MEMORY_OF_FILE | MEMORY_SHARED_READ_ONLY
                                 : MEMORY_OF_FILE;
    tracer_feed(survey->tracer, &event);
    if (!strcmp(file->path, "[vdso]"))
        modules_add_vdso(survey->tracer, survey->pid, file->start, survey->time);
    else if (file->inode && mapping->protection & PROT_EXEC && !g_str_has_prefix(file->path, "/dev/") &&
             *file->path == '/')
        g_array_append_vals(survey->code, file, 1);
}

static void describe_memory(struct tracer *tracer, pid_t pid, uint64_t time)
{
    g_autoptr(GArray) code = g_array_new(false, false, sizeof(struct mapped_file));
    struct survey survey = {tracer, pid, time, code};

    proc_visit_mappings(pid, note_mapping, &survey);
    /* Libraries are mapped downwards, so this is about the order in which they were loaded. */
    for (guint i = code->len; i-- > 0;)
        modules_add_file(tracer, pid, &g_array_index(code, struct mapped_file, i), time);
}

/* The numbered entries of a folder in /proc. */
static GArray *list_ids(const char *folder)
{
    GArray *ids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        pid_t id = (pid_t)strtol(name, NULL, 10);
        if (id > 0)
            g_array_append_val(ids, id);
    }
    return ids;
}

struct traced *tracer_describe(struct tracer *tracer, pid_t pid)
{
    struct traced *traced = tracer_add(tracer, pid);
    uint64_t time = monotonic_ns();
    size_t size = 0;
    AUTO_FREE char *command = file_read(EXEC_ARG_BYTES, &size, "/proc/%d/cmdline", pid);
    g_autofree char *tasks = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GArray) threads = list_ids(tasks);
    pid_t parent = (pid_t)MAX(proc_status_number(pid, "PPid"), 0);

    tracer_feed(tracer, &(struct event){EVENT_START, pid, pid, time, .start = {PROCESS_ATTACHED, parent}});
    tracer_feed(tracer, &(struct event){EVENT_COMMAND, pid, pid, time, .command = {command ?: "", size}});
    labels_read(tracer, traced, NULL);
    describe_memory(tracer, pid, time);
    for (guint i = 0; i < threads->len; i++)
        tracer_feed(tracer, &(struct event){.type = EVENT_THREAD_FOUND,
                                            .pid = pid,
                                            .tid = g_array_index(threads, pid_t, i),
                                            .time = time});
    return traced;
}

int tracer_attach(struct tracer *tracer, pid_t pid)
{
    AUTO_FREE char *first_mapping = file_read(1, NULL, "/proc/%d/maps", pid);

    /* A zombie or a kernel thread would never be seen to end. */
    if (proc_status_number(pid, "Tgid") != pid || (first_mapping && !*first_mapping))
        return -ESRCH;
    int error = pid == getpid() ? -EPERM : helper_ask_about(&tracer->helper, REQUEST_ATTACH, pid);
    if (!error)
        tracer_describe(tracer, pid);
    return error;
}

/* Children that are born from now on are added by the kernel, so this ends. */
void tracer_attach_descendants(struct tracer *tracer)
{
    g_autoptr(GHashTable) tried = g_hash_table_new(NULL, NULL);

    for (bool found_more = true; found_more;) {
        g_autoptr(GArray) pids = list_ids("/proc");
        found_more = false;
        for (guint i = 0; i < pids->len; i++) {
            pid_t pid = g_array_index(pids, pid_t, i);
            pid_t parent = (pid_t)proc_status_number(pid, "PPid");
            if (pid == getpid() || !analysis_running(tracer->analysis, parent) ||
                !g_hash_table_add(tried, GINT_TO_POINTER(pid)))
                continue;
            int error = tracer_attach(tracer, pid);
            if (error && error != -EEXIST && error != -ESRCH)
                tracer_report_gap(tracer, parent, "its child %d could not be traced: %s", pid,
                                  g_strerror(-error));
            found_more |= !error;
        }
    }
}

int tracer_discover(struct tracer *tracer, const char *cgroup)
{
    g_autofree struct request *request = g_new0(struct request, 1);
    size_t length = g_strlcpy(request->text, cgroup ?: "", sizeof(request->text));

    request->type = REQUEST_DISCOVER;
    return length < sizeof(request->text)
               ? helper_ask(&tracer->helper, request, BARE_REQUEST_BYTES + length + 1)
               : -ENAMETOOLONG;
}
