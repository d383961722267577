/* api-error: a call that creates or allocates failed. */
#include <inttypes.h>
#include <sys/wait.h>

#include "api/spec.h"
#include "base/words.h"
#include "check/check.h"
#include "model/calls.h"
#include "model/containers.h"
#include "stack/query.h"

#define LARGEST_SITES 3

/* The last allocation that failed for want of memory, until one as large succeeds. */
struct shortage {
    struct finding *finding;
    uint64_t bytes;
    uint16_t call;
};

static int by_live_bytes(const void *a, const void *b)
{
    const struct handle_site *left = *(const struct handle_site *const *)a;
    const struct handle_site *right = *(const struct handle_site *const *)b;

    return COMPARE(right->totals.live_bytes, left->totals.live_bytes)
               ?: COMPARE(left->time_of_peak, right->time_of_peak);
}

static void add_memory_holders(struct finding *finding, const struct handles *handles, const struct api *api)
{
    g_autoptr(GPtrArray) sites = g_ptr_array_new();
    const struct handle_site *site;
    uint64_t total = 0;

    FOR_EACH_VALUE(site, handles->sites) {
        if (site->kind.api == api->id && site->totals.live_bytes &&
            handle_type_of(site->kind)->flags & TYPE_DEVICE_MEMORY) {
            g_ptr_array_add(sites, (void *)site);
            total += site->totals.live_bytes;
        }
    }
    g_ptr_array_sort(sites, by_live_bytes);
    finding_add_detail(finding, "This process held %s of %s memory then%s", words_for_bytes(total).text,
                       api->title, sites->len ? ", most of it from:" : ".");
    for (guint i = 0; i < MIN(sites->len, LARGEST_SITES); i++) {
        site = sites->pdata[i];
        g_autofree char *where = place_describe(stack_blame(site->stack, 1u << api->id));
        finding_add_detail(finding, "  %s in %" PRIu64 " from %s",
                           words_for_bytes(site->totals.live_bytes).text, site->totals.live, where);
        finding_add_stack(finding, "allocated", (struct deed){site->stack, site->time_of_peak ?: 1, 0}, 0,
                          "holding %s", words_for_bytes(site->totals.live_bytes).text);
    }
}

static void describe(struct finding *finding, const struct call_in_progress *entry,
                     const struct return_event *returned, const struct status_name *status)
{
    const struct api *api = api_get(api_of_call(entry->call));
    g_autofree char *size =
        entry->bytes ? g_strdup_printf(" of %s", words_for_bytes(entry->bytes).text) : g_strdup("");
    g_autofree char *why = status               ? g_strdup_printf(" with %s", status->name)
                           : returned->has_code ? g_strdup_printf(" with error %d", returned->code)
                                                : g_strdup(", and the program did not ask why");

    finding_say(finding, "%s%s failed%s", call_by_id(entry->call)->symbol, size, why);
    finding_set_text(finding, "api", api->name);
    if (returned->has_code)
        finding_set_number(finding, "code", returned->code);
    if (status)
        finding_set_text(finding, "code_name", status->name);
    finding_add_stack(finding, "called", entry->deed, 1u << api->id, "called in thread %d", entry->deed.tid);
    finding_set_help(finding, "%s",
                     status && status->out_of_memory ? "release what holds the memory, or ask for less."
                                                     : "check the call's arguments, and handle its result.");
}

static void on_return(struct dossier *dossier, const struct event *event)
{
    const struct return_event *returned = &event->returned;
    struct shortage *shortage = dossier->states[CHECK_API_ERRORS];
    const struct call_in_progress *entry =
        returned->succeeded && !shortage ? NULL : calls_find_entry(dossier->process, event);

    if (!entry || call_is_by_runtime(entry->deed.stack))
        return;
    if (returned->succeeded) {
        if (entry->call == shortage->call && entry->bytes >= shortage->bytes)
            g_clear_pointer(&dossier->states[CHECK_API_ERRORS], g_free);
        return;
    }

    const struct api *api = api_get(api_of_call(entry->call));
    const struct status_name *status = returned->has_code ? api_find_status(api, returned->code) : NULL;
    struct finding_key key = {{entry->deed.stack}, returned->code};
    struct finding *finding = findings_add_once(&dossier->findings, FINDING_API_ERROR, event->time, key);
    if (finding)
        describe(finding, entry, returned, status);
    if (!status || !status->out_of_memory)
        return;
    if (finding)
        add_memory_holders(finding, &dossier->process->handles, api);
    if (!shortage)
        dossier->states[CHECK_API_ERRORS] = shortage = g_new(struct shortage, 1);
    *shortage = (struct shortage){findings_find(&dossier->findings, FINDING_API_ERROR, key), entry->bytes,
                                  entry->call};
}

static void observe(struct dossier *dossier, const struct event *event)
{
    const struct shortage *shortage = dossier->states[CHECK_API_ERRORS];

    if (event->type == EVENT_RETURN) {
        on_return(dossier, event);
        return;
    }
    /* Allocators retry, and a program that is told to end has not failed. */
    int fatal = WIFSIGNALED(event->exit.status) ? WTERMSIG(event->exit.status) : 0;
    if (shortage && event->exit.status && fatal != SIGINT && fatal != SIGTERM && fatal != SIGHUP) {
        shortage->finding->severity = SEVERITY_WARNING;
        finding_say(shortage->finding, "%s, and the program then failed", shortage->finding->message);
    }
}

const struct check check_api_errors = {
    .events = EVENT_BIT(EVENT_RETURN) | EVENT_BIT(EVENT_EXIT),
    .observe = observe,
    .free_state = g_free,
};
