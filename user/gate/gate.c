#include "gate/gate.h"

#include <string.h>

#include "check/finding.h"

_Static_assert(FINDING_KIND_COUNT <= 32, "a gate has a bit for each kind");

static uint32_t kind_bit(const char *name)
{
    for (enum finding_kind kind = 0; kind < FINDING_KIND_COUNT; kind++)
        if (!strcmp(name, finding_kind_name(kind)))
            return 1u << kind;
    return 0;
}

static bool take_word(struct gate *gate, const char *word)
{
    if (!strcmp(word, "no-growth"))
        return gate->ignores_growth = true;
    if (g_str_has_prefix(word, "no-")) {
        gate->ignored_kinds |= kind_bit(word + 3);
        return kind_bit(word + 3);
    }
    gate->is_selective = true;
    if (!strcmp(word, "error"))
        return gate->errors = true;
    if (!strcmp(word, "warning"))
        return gate->errors = gate->warnings = true;
    if (!strcmp(word, "incomplete"))
        return gate->incomplete = true;
    gate->kinds |= kind_bit(word);
    return kind_bit(word);
}

const char *gate_parse(struct gate *gate, const char *list)
{
    static const char expected[] =
        "a list of error, warning, incomplete, no-growth, a kind such as handle-leak, or no-KIND";
    g_autofree char *lower = g_ascii_strdown(list, -1);
    g_auto(GStrv) words = g_strsplit(lower, ",", -1);

    for (char **word = words; *word; word++)
        if (!take_word(gate, g_strstrip(*word)))
            return expected;
    return *words ? NULL : expected;
}

bool gate_counts(const struct gate *gate, json_object *finding)
{
    const char *severity = json_get_text(finding, "severity");
    uint32_t kind = kind_bit(json_get_text(finding, "kind"));

    if (!strcmp(severity, "note") || gate->ignored_kinds & kind ||
        (gate->ignores_growth && json_get_flag(finding, "growth")))
        return false;
    return !gate->is_selective || gate->kinds & kind ||
           (!strcmp(severity, "error") ? gate->errors : gate->warnings);
}

static size_t count_findings(const struct gate *gate, json_object *process)
{
    json_object *finding;
    size_t count = 0;

    FOR_EACH_JSON(finding, json_get(process, "findings"))
        count += gate_counts(gate, finding);
    return count;
}

struct gate_verdict gate_judge(const struct gate *gate, json_object *report)
{
    struct gate_verdict verdict = {0};
    json_object *process;

    FOR_EACH_JSON(process, json_get(report, "processes")) {
        verdict.findings += count_findings(gate, process);
        verdict.incomplete += gate->incomplete && !json_get_flag(json_get(process, "coverage"), "complete");
    }
    return verdict;
}
