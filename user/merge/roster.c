#include "merge/roster.h"

#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "model/containers.h"

#define RANGES_SHOWN 16
#define HOSTS_SHOWN 4

void roster_init(struct roster *roster)
{
    *roster = (struct roster){.ranks = g_hash_table_new(NULL, NULL), .hosts = g_hash_table_new(NULL, NULL)};
}

void roster_clear(struct roster *roster)
{
    g_hash_table_destroy(roster->ranks);
    g_hash_table_destroy(roster->hosts);
}

void roster_add(struct roster *roster, json_object *rank, json_object *host)
{
    roster->processes++;
    g_hash_table_add(roster->hosts, host);
    if (rank)
        g_hash_table_add(roster->ranks, rank);
}

int compare_naturally(const char *a, const char *b)
{
    return COMPARE(strlen(a), strlen(b)) ?: strcmp(a, b);
}

static int by_name(const void *a, const void *b)
{
    return compare_naturally(json_as_text(*(json_object *const *)a), json_as_text(*(json_object *const *)b));
}

static json_object *sorted_names(GHashTable *set)
{
    json_object *names = json_object_new_array_ext((int)g_hash_table_size(set) + 1);
    json_object *name;

    FOR_EACH_VALUE(name, set)
        json_append(names, json_object_get(name));
    json_object_array_sort(names, by_name);
    return names;
}

json_object *roster_to_json(const struct roster *roster)
{
    json_object *object = json_object_new_object();

    json_set_number(object, "processes", roster->processes);
    json_set(object, "ranks", sorted_names(roster->ranks));
    json_set(object, "hosts", sorted_names(roster->hosts));
    return object;
}

static const char *name_at(json_object *names, size_t i)
{
    return json_as_text(json_object_array_get_idx(names, i));
}

static bool follows(const char *rank, const char *previous)
{
    guint64 number;
    guint64 before;

    return g_ascii_string_to_unsigned(rank, 10, 0, INT64_MAX, &number, NULL) &&
           g_ascii_string_to_unsigned(previous, 10, 0, INT64_MAX, &before, NULL) && number == before + 1;
}

static void append_names(GString *out, json_object *names, size_t most_items, bool as_ranges)
{
    size_t count = json_count(names);
    size_t next = 0;

    for (size_t items = 0; next < count && items < most_items; items++) {
        size_t first = next++;
        while (as_ranges && next < count && follows(name_at(names, next), name_at(names, next - 1)))
            next++;
        g_string_append_printf(out, "%s%s", items ? ", " : "", name_at(names, first));
        if (next - first > 1)
            g_string_append_printf(out, "-%s", name_at(names, next - 1));
    }
    if (next < count)
        g_string_append_printf(out, " and %zu more", count - next);
}

char *roster_describe(json_object *roster)
{
    json_object *ranks = json_get(roster, "ranks");
    uint64_t processes = (uint64_t)json_get_number(roster, "processes");
    GString *out = g_string_new(NULL);

    if (processes != json_count(ranks))
        g_string_append_printf(out, "%" PRIu64 " %s%s", processes,
                               one_or_many(processes, "process", "processes"),
                               json_count(ranks) ? " of " : "");
    if (json_count(ranks))
        g_string_append(out, one_or_many(json_count(ranks), "rank ", "ranks "));
    append_names(out, ranks, RANGES_SHOWN, true);
    g_string_append(out, " on ");
    append_names(out, json_get(roster, "hosts"), HOSTS_SHOWN, false);
    return g_string_free(out, false);
}
