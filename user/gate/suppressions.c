/* Holds rules against JSON findings. */
#include "gate/glob.h"
#include "gate/rule.h"
#include "model/containers.h"

static bool holds_for(const struct condition *condition, json_object *object)
{
    return glob_matches(condition->glob, json_get_text(object, condition->field));
}

/* Each condition on frames takes the next frame that fits it, from the innermost outwards. */
static bool fits_stack(const struct rule *rule, json_object *stack)
{
    json_object *frames = json_get(stack, "frames");
    size_t at = 0;

    for (guint i = 0; i < rule->conditions->len; i++) {
        const struct condition *condition = &g_array_index(rule->conditions, struct condition, i);
        if (!condition->is_of_frame)
            continue;
        do {
            if (at == json_count(frames))
                return false;
        } while (!holds_for(condition, json_object_array_get_idx(frames, at++)));
    }
    return true;
}

static bool accepts(const struct rule *rule, json_object *finding)
{
    json_object *stack;

    if (!glob_matches(rule->kind, json_get_text(finding, "kind")))
        return false;
    for (guint i = 0; i < rule->conditions->len; i++) {
        const struct condition *condition = &g_array_index(rule->conditions, struct condition, i);
        if (!condition->is_of_frame && !holds_for(condition, finding))
            return false;
    }
    FOR_EACH_JSON(stack, json_get(finding, "stacks"))
        if (fits_stack(rule, stack))
            return true;
    return fits_stack(rule, NULL);
}

const char *suppressions_match(struct suppressions *suppressions, json_object *finding)
{
    const char *first = NULL;
    struct rule *rule;

    if (!suppressions)
        return NULL;
    FOR_EACH_ITEM(rule, suppressions->rules) {
        if ((first && rule->was_used) || !accepts(rule, finding))
            continue;
        rule->was_used = true;
        first = first ?: rule->place;
    }
    return first;
}

static void set_aside(struct suppressions *suppressions, json_object *process)
{
    json_object *suppressed = json_get(process, "suppressed");
    json_object *finding;

    /* Those of an earlier run's rules still show which of ours are in use. */
    FOR_EACH_JSON(finding, suppressed)
        suppressions_match(suppressions, finding);
    if (!json_count(json_get(process, "findings")))
        return;
    json_object *kept = json_object_new_array();
    FOR_EACH_JSON(finding, json_get(process, "findings")) {
        const char *rule =
            json_object_is_type(finding, json_type_object) ? suppressions_match(suppressions, finding) : NULL;
        if (rule && !json_count(suppressed))
            suppressed = json_set(process, "suppressed", json_object_new_array());
        if (rule)
            json_set_text(finding, "suppressed_by", rule);
        json_append(rule ? suppressed : kept, json_object_get(finding));
    }
    json_set(process, "findings", kept);
}

void suppressions_apply(struct suppressions *suppressions, json_object *report)
{
    json_object *process;
    const struct rule *rule;

    if (!suppressions || !json_object_is_type(report, json_type_object))
        return;
    FOR_EACH_JSON(process, json_get(report, "processes"))
        set_aside(suppressions, process);
    json_object *unused = json_set(report, "unused_suppressions", json_object_new_array());
    FOR_EACH_ITEM(rule, suppressions->rules) {
        if (rule->was_used)
            continue;
        json_object *entry = json_append(unused, json_object_new_object());
        json_set_text(entry, "rule", rule->place);
        json_set_text(entry, "kind", rule->kind);
    }
}
