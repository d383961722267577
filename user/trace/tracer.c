#include "trace/tracer.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/file.h"
#include "model/containers.h"
#include "trace/decode.h"
#include "trace/heap.h"
#include "trace/look.h"

#define TICK_NS (250 * NS_PER_MS)
#define BUSY_POLL_NS (10 * NS_PER_MS)
#define MAX_OTHER_SOURCES 6
#define WRITER_PATIENCE 2000

static void free_traced(void *traced)
{
    heap_watch_free(((struct traced *)traced)->heap);
    g_free(((struct traced *)traced)->cgroup);
    g_free(traced);
}

static void describe_host(struct tracer *tracer)
{
    AUTO_FREE char *map_limit = file_read(32, NULL, "/proc/sys/vm/max_map_count");
    struct event event = {.type = EVENT_HOST, .time = monotonic_ns()};

    event.host.name = g_get_host_name();
    event.host.wall_clock_offset = g_get_real_time() * 1000 - (int64_t)event.time;
    event.host.max_map_count = map_limit ? strtoull(map_limit, NULL, 10) : 0;
    tracer_feed(tracer, &event);
}

/* To keep up with a target that fills every core, and to hold its libraries open. */
static void make_room(void)
{
    struct rlimit files;

    setpriority(PRIO_PROCESS, 0, -20);
    if (!getrlimit(RLIMIT_NOFILE, &files)) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static bool proc_is_ours(void)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);

    return self && strtol(self, NULL, 10) == getpid();
}

struct tracer *tracer_start(struct analysis *analysis, struct helper_settings settings, char **error)
{
    g_autofree struct tracer *tracer = g_new0(struct tracer, 1);

    if (!proc_is_ours()) {
        *error = g_strdup(
            "/proc is missing, or is that of another PID namespace. Mount it (unshare --mount-proc)");
        return NULL;
    }
    AUTO_CLOSE int ring = helper_start(&tracer->helper, settings, error);
    if (ring < 0)
        return NULL;
    int failure = ring_map(&tracer->ring, ring, settings.ring_bytes);
    if (failure) {
        *error = g_strdup_printf("cannot map the ring buffer: %s. Lower --ring-size", g_strerror(-failure));
        helper_stop(&tracer->helper);
        return NULL;
    }
    take_fd(&ring);
    /* Edge-triggered: a busy ring is never empty, and reading each record as it comes slows the target. */
    tracer->wakeups = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(tracer->wakeups, EPOLL_CTL_ADD, tracer->ring.fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    make_room();
    tracer->analysis = analysis;
    tracer->copies_every_stack = getenv("GPUTRACE_COPY_EVERY_STACK") != NULL;
    tracer->traced = g_hash_table_new_full(NULL, NULL, NULL, free_traced);
    tracer->copied_stacks = g_hash_table_new(NULL, NULL);
    tracer->arrays = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    tracer->known = known_stacks_new();
    tracer->looker = looker_new(tracer);
    describe_host(tracer);
    return g_steal_pointer(&tracer);
}

void tracer_stop(struct tracer *tracer)
{
    if (!tracer)
        return;
    ring_unmap(&tracer->ring);
    close_fd(&tracer->wakeups);
    close(tracer->ring.fd);
    helper_stop(&tracer->helper);
    looker_free(tracer->looker);
    known_stacks_free(tracer->known);
    g_hash_table_destroy(tracer->arrays);
    g_hash_table_destroy(tracer->copied_stacks);
    g_hash_table_destroy(tracer->traced);
    g_free(tracer);
}

void tracer_feed(struct tracer *tracer, const struct event *event)
{
    analysis_feed(tracer->analysis, event);
    if (event->type == EVENT_EXIT || event->type == EVENT_VANISHED)
        g_hash_table_remove(tracer->traced, GINT_TO_POINTER(event->pid));
}

void tracer_report_gap(struct tracer *tracer, pid_t pid, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    tracer_feed(tracer, &(struct event){
                            .type = EVENT_GAP, .pid = pid, .time = tracer->analysis->now, .gap.text = text});
}

struct traced *tracer_add(struct tracer *tracer, pid_t pid)
{
    struct traced *traced = g_new0(struct traced, 1);

    traced->pid = pid;
    g_hash_table_insert(tracer->traced, GINT_TO_POINTER(pid), traced);
    return traced;
}

const struct layout *tracer_layout(const struct tracer *tracer, pid_t pid)
{
    const struct dossier *dossier = analysis_running(tracer->analysis, pid);

    return dossier ? &dossier->process->image->layout : NULL;
}

void tracer_read_ring(struct tracer *tracer)
{
    uint64_t end = ring_end(&tracer->ring);

    if (end != *tracer->ring.consumed)
        tracer->last_busy = monotonic_ns();
    /* A probe that was preempted while it wrote holds up all that follows, so it is given the core. */
    for (int tries = 0; !ring_read(&tracer->ring, end, decode_record, tracer) && tries < WRITER_PATIENCE;
         tries++)
        usleep(50);
}

static void notice_failure(struct tracer *tracer)
{
    g_autoptr(GList) pids = NULL;

    if (tracer->helper.socket >= 0 || tracer->failed)
        return;
    tracer->failed = true;
    tracer_read_ring(tracer);
    pids = g_hash_table_get_keys(tracer->traced);
    for (const GList *pid = pids; pid; pid = pid->next)
        tracer_feed(tracer,
                    &(struct event){
                        .type = EVENT_GAP,
                        .pid = GPOINTER_TO_INT(pid->data),
                        .time = monotonic_ns(),
                        .gap = {"tracing failed: the helper process ended, and nothing was seen after that",
                                true, true}});
}

static void tick(struct tracer *tracer)
{
    uint64_t now = monotonic_ns();

    tracer->next_tick = now + TICK_NS;
    heap_tick(tracer, now);
    tracer_feed(tracer, &(struct event){.type = EVENT_TICK, .time = now});
}

void tracer_step(struct tracer *tracer, struct pollfd *others, size_t other_count, uint64_t deadline)
{
    struct pollfd sources[2 + MAX_OTHER_SOURCES] = {{tracer->wakeups, POLLIN, 0},
                                                    {tracer->helper.socket, POLLIN, 0}};
    uint64_t now = monotonic_ns();
    uint64_t wake = MIN(MIN(deadline ?: UINT64_MAX, tracer->next_tick), looker_next_time(tracer->looker));

    g_assert(other_count <= MAX_OTHER_SOURCES);
    if (now < tracer->last_busy + TICK_NS)
        wake = MIN(wake, now + BUSY_POLL_NS);
    memcpy(sources + 2, others, other_count * sizeof(*others));
    poll(sources, 2 + other_count, (int)((time_between(now, wake) + NS_PER_MS - 1) / NS_PER_MS));
    memcpy(others, sources + 2, other_count * sizeof(*others));

    if (sources[0].revents)
        epoll_wait(tracer->wakeups, &(struct epoll_event){0}, 1, 0);
    /* The helper speaks only when asked, so this is its end. */
    if (sources[1].revents)
        helper_stop(&tracer->helper);
    tracer_read_ring(tracer);
    if (monotonic_ns() >= looker_next_time(tracer->looker))
        looker_look(tracer->looker);
    notice_failure(tracer);
    if (monotonic_ns() >= tracer->next_tick)
        tick(tracer);
}

void tracer_catch_up(struct tracer *tracer)
{
    tracer_read_ring(tracer);
    g_autoptr(GList) pids = g_hash_table_get_keys(tracer->traced);
    for (const GList *pid = pids; pid; pid = pid->next)
        for (int tries = 0; tries < 3 && helper_ask_about(&tracer->helper, REQUEST_SYNC,
                                                          GPOINTER_TO_INT(pid->data)) == -ENOBUFS;
             tries++)
            tracer_read_ring(tracer);
    tracer_read_ring(tracer);
    notice_failure(tracer);
    tick(tracer);
}
