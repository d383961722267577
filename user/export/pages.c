#include "export/pages.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/util.h"

#define PATIENCE_US (8 * G_TIME_SPAN_SECOND) /* Prometheus gives up after 10 s */
#define SILENCE_NS (30 * NS_PER_SECOND)
#define LEAST_REST_NS (100 * NS_PER_MS)
#define REST_PER_COST 20
#define MAX_COPIES 3

struct page {
    GBytes *latest;
    uint64_t fresh_until;
    atomic_bool is_wanted;
    atomic_int copies; /* the latest, and older ones that slow readers still hold */
};

struct pages {
    GMutex lock;
    GCond built;
    int requests;
    bool is_closed;
    _Atomic uint64_t last_round;
    struct page all[PAGE_COUNT];
};

struct copy {
    struct page *page;
    GString *text;
};

struct pages *pages_new(void)
{
    struct pages *pages = g_new0(struct pages, 1);

    g_mutex_init(&pages->lock);
    g_cond_init(&pages->built);
    pages->requests = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pages->last_round = monotonic_ns();
    return pages;
}

void pages_free(struct pages *pages)
{
    if (!pages)
        return;
    for (enum page_id id = 0; id < PAGE_COUNT; id++)
        g_bytes_unref(pages->all[id].latest);
    close_fd(&pages->requests);
    g_cond_clear(&pages->built);
    g_mutex_clear(&pages->lock);
    g_free(pages);
}

int pages_fd(const struct pages *pages)
{
    return pages->requests;
}

static void free_copy(void *data)
{
    g_autofree struct copy *copy = data;

    copy->page->copies--;
    g_string_free(copy->text, true);
}

static void rebuild(struct pages *pages, enum page_id id, page_builder *build, void *context)
{
    struct page *page = &pages->all[id];
    struct copy *copy = g_new(struct copy, 1);
    /* Processor time, so that a busy machine does not make a page seem dear. */
    uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    *copy = (struct copy){page, build(context, id)};
    uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pages->lock);
    g_bytes_unref(page->latest);
    page->latest = g_bytes_new_with_free_func(copy->text->str, copy->text->len, free_copy, copy);
    page->copies++;
    page->fresh_until = monotonic_ns() + MAX(LEAST_REST_NS, cost * REST_PER_COST);
    page->is_wanted = false;
    g_cond_broadcast(&pages->built);
}

void pages_supply(struct pages *pages, page_builder *build, void *context)
{
    eventfd_read(pages->requests, &(eventfd_t){0});
    for (enum page_id id = 0; id < PAGE_COUNT; id++)
        if (pages->all[id].is_wanted)
            rebuild(pages, id, build, context);
    pages->last_round = monotonic_ns();
}

void pages_close(struct pages *pages)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pages->lock);

    pages->is_closed = true;
    g_cond_broadcast(&pages->built);
}

GBytes *pages_get(struct pages *pages, enum page_id id)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pages->lock);
    struct page *page = &pages->all[id];
    gint64 deadline = g_get_monotonic_time() + PATIENCE_US;

    /* If it is still wanted, the last request has waited in vain. */
    if (page->is_wanted)
        return NULL;
    if (monotonic_ns() >= page->fresh_until && page->copies < MAX_COPIES) {
        page->is_wanted = true;
        eventfd_write(pages->requests, 1);
    }
    while (page->is_wanted)
        if (pages->is_closed || !g_cond_wait_until(&pages->built, &pages->lock, deadline))
            return NULL;
    return g_bytes_ref(page->latest);
}

bool pages_supplier_is_alive(struct pages *pages)
{
    return monotonic_ns() < pages->last_round + SILENCE_NS;
}
