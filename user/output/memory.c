#include "output/memory.h"

#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "check/memory.h"
#include "output/report.h"
#include "stack/query.h"

#define SITES_IN_JSON 10
#define EXACT_SITES_IN_JSON 100
#define SITES_IN_TEXT 5
#define LEAST_BYTES_IN_TEXT (5 << 20)
#define LEAST_ESTIMATED_BYTES (1 << 20)

static json_object *build_site(const struct memory_site *site)
{
    static const char *const evidences[] = {"touched", "sampled", "mapped", "exact"};
    const struct place *blamed = stack_blame(site->stack, site->entry_roles);
    g_autofree char *where = place_describe(blamed);
    json_object *object = json_object_new_object();

    json_set_text(object, "memory", site->is_host ? "host" : "device");
    json_set_text(object, "module", blamed && blamed->module ? blamed->module->name : "[unknown]");
    json_set_text(object, "function", where);
    json_set_number(object, "bytes", (int64_t)site->bytes);
    if (site->count)
        json_set_number(object, "blocks", (int64_t)site->count);
    json_set_text(object, "state", site->is_growing ? "growing" : "steady");
    json_set_text(object, "evidence", evidences[site->evidence]);
    json_object *trend = json_set(object, "trend", json_object_new_array_ext(SPARK_POINTS));
    for (size_t i = 0; i < SPARK_POINTS; i++)
        json_append(trend, json_object_new_int(site->spark[i]));
    report_add_frames(object, site->stack);
    return object;
}

void memory_add_json(json_object *process, struct dossier *dossier)
{
    struct memory_summary *summary = memory_summarize(dossier);
    json_object *memory = json_set(process, "memory", json_object_new_object());

    json_set_number(memory, "peak_resident_bytes", (int64_t)summary->peak_resident);
    json_set_number(memory, "resident_bytes", (int64_t)summary->resident);
    json_set_number(memory, "peak_device_bytes", (int64_t)summary->peak_device);
    json_set_number(memory, "device_bytes", (int64_t)summary->device);
    json_set_flag(memory, "exact", summary->is_exact);
    json_object *sites = json_set(memory, "sites", json_object_new_array());
    for (guint i = 0; i < summary->sites->len &&
                      json_count(sites) < (summary->is_exact ? EXACT_SITES_IN_JSON : SITES_IN_JSON);
         i++) {
        const struct memory_site *site = &g_array_index(summary->sites, struct memory_site, i);
        if (site->bytes >= (site->evidence == EVIDENCE_EXACT ? 1 : LEAST_ESTIMATED_BYTES))
            json_append(sites, build_site(site));
    }
    memory_summary_free(summary);
}

static void add_sparkline(struct text *text, json_object *trend)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    json_object *point;

    FOR_EACH_JSON(point, trend)
        text_add(text, INK_PLAIN, "%s", bars[CLAMP(json_object_get_int(point), 0, 100) * 7 / 100]);
}

static struct words bytes_of(json_object *object, const char *name)
{
    return words_for_bytes((uint64_t)json_get_number(object, name));
}

static void add_site(struct text *text, json_object *site)
{
    const char *state = json_get_text(site, "state");
    const char *function = json_get_text(site, "function");

    text_add(text, INK_PLAIN, "  %9s %-6s ", bytes_of(site, "bytes").text, json_get_text(site, "memory"));
    text_add(text, strcmp(state, "growing") ? INK_FAINT : INK_WARNING, "%-7s ", state);
    add_sparkline(text, json_get(site, "trend"));
    text_add(text, INK_PLAIN, " %s: %s%.80s%s", json_get_text(site, "module"),
             strcmp(json_get_text(site, "evidence"), "touched") ? "" : "first touched by ", function,
             strlen(function) > 80 ? "..." : "");
    if (json_get_number(site, "blocks") > 1)
        text_add(text, INK_FAINT, ", %" PRId64 " blocks", json_get_number(site, "blocks"));
    text_end_line(text);
}

void memory_add_text(struct text *text, json_object *process)
{
    json_object *memory = json_get(process, "memory");
    int64_t least = json_get_flag(memory, "exact") ? 0 : LEAST_BYTES_IN_TEXT;
    json_object *site;

    if (!json_get_number(memory, "peak_resident_bytes"))
        return;
    text_add(text, INK_PLAIN, "memory: host peak %s", bytes_of(memory, "peak_resident_bytes").text);
    if (json_get_number(memory, "peak_device_bytes"))
        text_add(text, INK_PLAIN, "; device peak %s, %s at the end",
                 bytes_of(memory, "peak_device_bytes").text, bytes_of(memory, "device_bytes").text);
    text_end_line(text);
    FOR_EACH_JSON(site, json_get(memory, "sites"))
        if (site_index < SITES_IN_TEXT && json_get_number(site, "bytes") >= least)
            add_site(text, site);
}
