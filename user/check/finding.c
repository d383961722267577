#include "check/finding.h"

#include <string.h>

#include "bpf/records.h"
#include "stack/query.h"

static const struct {
    const char *name;
    enum severity severity;
} kinds[FINDING_KIND_COUNT] = {
    [FINDING_THREAD_LEAK] = {"thread-leak", SEVERITY_WARNING},
    [FINDING_THREAD_GROWTH] = {"thread-growth", SEVERITY_WARNING},
    [FINDING_HANDLE_LEAK] = {"handle-leak", SEVERITY_WARNING},
    [FINDING_DOUBLE_RELEASE] = {"double-release", SEVERITY_ERROR},
    [FINDING_USE_AFTER_RELEASE] = {"use-after-release", SEVERITY_ERROR},
    [FINDING_API_ERROR] = {"api-error", SEVERITY_NOTE},
    [FINDING_CALL_AFTER_TEARDOWN] = {"call-after-teardown", SEVERITY_WARNING},
    [FINDING_FORK_AFTER_INIT] = {"fork-after-init", SEVERITY_ERROR},
    [FINDING_UNLOAD_WITH_LIVE_THREAD] = {"unload-with-live-thread", SEVERITY_WARNING},
    [FINDING_SIGNAL_HANDLER_REPLACED] = {"signal-handler-replaced", SEVERITY_NOTE},
    [FINDING_PROTECTION_ERROR] = {"protection-error", SEVERITY_WARNING},
    [FINDING_CRASH] = {"crash", SEVERITY_ERROR},
    [FINDING_DEADLOCK] = {"deadlock", SEVERITY_ERROR},
    [FINDING_HANG] = {"hang", SEVERITY_WARNING},
    [FINDING_MEMORY_GROWTH] = {"memory-growth", SEVERITY_WARNING},
};

const char *finding_kind_name(enum finding_kind kind)
{
    return kinds[kind].name;
}

const char *severity_name(enum severity severity)
{
    return (const char *[]){"error", "warning", "note"}[severity];
}

static void clear_field(void *field)
{
    g_free(((struct finding_field *)field)->text);
}

static void clear_stack(void *stack)
{
    g_free(((struct finding_stack *)stack)->title);
}

static void free_finding(void *data)
{
    struct finding *finding = data;

    g_free(finding->message);
    g_free(finding->help);
    g_ptr_array_unref(finding->details);
    g_array_unref(finding->fields);
    g_array_unref(finding->stacks);
    g_free(finding);
}

void findings_init(struct findings *findings)
{
    findings->all = g_ptr_array_new_with_free_func(free_finding);
    findings->by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
}

void findings_clear(struct findings *findings)
{
    g_clear_pointer(&findings->by_key, g_hash_table_destroy);
    g_clear_pointer(&findings->all, g_ptr_array_unref);
}

struct finding *findings_add(struct findings *findings, enum finding_kind kind, uint64_t time)
{
    struct finding *finding = g_new(struct finding, 1);

    *finding = (struct finding){
        .kind = kind,
        .severity = kinds[kind].severity,
        .count = 1,
        .first = time,
        .last = time,
        .details = g_ptr_array_new_with_free_func(g_free),
        .fields = g_array_new(false, false, sizeof(struct finding_field)),
        .stacks = g_array_new(false, false, sizeof(struct finding_stack)),
    };
    g_array_set_clear_func(finding->fields, clear_field);
    g_array_set_clear_func(finding->stacks, clear_stack);
    g_ptr_array_add(findings->all, finding);
    return finding;
}

static uint64_t hash_key(enum finding_kind kind, struct finding_key key)
{
    uint64_t hash = hash_word(hash_word(0, kind), (uint64_t)key.variant);

    for (size_t i = 0; i < ARRAY_SIZE(key.stacks); i++)
        hash = hash_word(hash, (uintptr_t)key.stacks[i]);
    return hash;
}

struct finding *findings_find(const struct findings *findings, enum finding_kind kind, struct finding_key key)
{
    uint64_t hash = hash_key(kind, key);

    return g_hash_table_lookup(findings->by_key, &hash);
}

struct finding *findings_add_once(struct findings *findings, enum finding_kind kind, uint64_t time,
                                  struct finding_key key)
{
    struct finding *finding = findings_find(findings, kind, key);

    if (finding) {
        finding->count++;
        finding->last = time;
        return NULL;
    }
    finding = findings_add(findings, kind, time);
    finding->is_incident = true;
    finding->key = hash_key(kind, key);
    g_hash_table_insert(findings->by_key, &finding->key, finding);
    return finding;
}

void finding_start_over(struct finding *finding)
{
    finding->severity = kinds[finding->kind].severity;
    finding->module = NULL;
    g_ptr_array_set_size(finding->details, 0);
    g_array_set_size(finding->stacks, 0);
}

#define FORMATTED(format)                                                                                    \
    ({                                                                                                       \
        va_list args;                                                                                        \
        va_start(args, format);                                                                              \
        char *formatted = g_strdup_vprintf(format, args);                                                    \
        va_end(args);                                                                                        \
        formatted;                                                                                           \
    })

void finding_say(struct finding *finding, const char *format, ...)
{
    g_autofree char *former = finding->message; /* it may be among the arguments */

    finding->message = FORMATTED(format);
}

void finding_add_detail(struct finding *finding, const char *format, ...)
{
    g_ptr_array_add(finding->details, FORMATTED(format));
}

void finding_set_help(struct finding *finding, const char *format, ...)
{
    g_autofree char *former = finding->help;

    finding->help = FORMATTED(format);
}

static void set_field(struct finding *finding, struct finding_field field)
{
    for (guint i = 0; i < finding->fields->len; i++) {
        struct finding_field *former = &g_array_index(finding->fields, struct finding_field, i);
        if (!strcmp(former->name, field.name)) {
            clear_field(former);
            *former = field;
            return;
        }
    }
    g_array_append_val(finding->fields, field);
}

void finding_set_text(struct finding *finding, const char *name, const char *text)
{
    set_field(finding, (struct finding_field){.name = name,
                                              .text = g_strdup(text),
                                              .identifies = !g_str_has_prefix(text, "0x")});
}

void finding_set_number(struct finding *finding, const char *name, int64_t number)
{
    set_field(finding, (struct finding_field){.name = name, .number = number});
}

void finding_set_handle_kind(struct finding *finding, struct handle_kind kind)
{
    finding_set_text(finding, "api", api_get(kind.api)->name);
    finding_set_text(finding, "type", handle_type_of(kind)->name);
}

void finding_add_stack(struct finding *finding, const char *role, struct deed deed, unsigned entry_roles,
                       const char *title_format, ...)
{
    if (!deed.time)
        return;
    const struct place *blamed = stack_blame(deed.stack, entry_roles);
    if (!finding->stacks->len && !finding->module && blamed)
        finding->module = blamed->module;
    struct finding_stack added = {role, FORMATTED(title_format), deed.tid, deed.stack, false};
    added.is_context =
        finding->stacks->len &&
        (!strcmp(role, "allocated") || !strcmp(role, "mapped") || !strcmp(role, "holding") ||
         !strcmp(role, "blocked") || (!strcmp(role, "waiting") && finding->kind != FINDING_DEADLOCK));
    g_array_append_val(finding->stacks, added);
}
