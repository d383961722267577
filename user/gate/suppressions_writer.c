/* Writes rules that outlive a rebuild: no offsets, lines or library versions. */
#include <string.h>

#include "gate/glob.h"
#include "gate/suppressions.h"

#define FUNCTIONS_IN_A_RULE 3
#define LONGEST_NAME 500
#define LONGEST_COMMENT 200
#define ROOM_FOR_A_RULE (8 * SUPPRESSIONS_MAX_LINE)

struct writer {
    GString *out;
    GHashTable *written;
    size_t left_out;
};

static void add_condition(GString *rule, const char *keyword, const char *text, size_t length, bool has_more)
{
    if (!length)
        return;
    if (length > LONGEST_NAME) {
        length = (size_t)(g_utf8_find_prev_char(text, text + LONGEST_NAME) ?: text) - (size_t)text;
        has_more = true;
    }
    g_string_append_printf(rule, "    %-8s ", keyword);
    glob_append_literal(rule, text, length);
    g_string_append(rule, has_more ? "*\n" : "\n");
}

static void add_module(GString *rule, const char *module)
{
    const char *version = strstr(module, ".so.");

    add_condition(rule, "module", module, version ? (size_t)(version - module) + 3 : strlen(module), version);
}

/* Only the blamed module's own functions: the others belong to somebody who may rename them. */
static void add_functions(GString *rule, json_object *finding)
{
    json_object *stacks = json_get(finding, "stacks");
    json_object *first = json_count(stacks) ? json_object_array_get_idx(stacks, 0) : NULL;
    json_object *frame;
    size_t added = 0;

    FOR_EACH_JSON(frame, json_get(first, "frames")) {
        const char *function = json_get_text(frame, "function");
        if (!*function || strcmp(json_get_text(frame, "module"), json_get_text(finding, "module")) != 0)
            continue;
        add_condition(rule, "function", function, strlen(function), false);
        if (++added == FUNCTIONS_IN_A_RULE || !strcmp(function, "main"))
            return;
    }
}

static char *rule_for(json_object *finding)
{
    static const char *const fields[] = {"api", "type", "cause"};
    const char *kind = json_get_text(finding, "kind");
    GString *rule = g_string_new("suppress ");

    glob_append_literal(rule, kind, strnlen(kind, LONGEST_NAME));
    g_string_append_c(rule, '\n');
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        const char *value = json_get_text(finding, fields[i]);
        add_condition(rule, fields[i], value, strlen(value), false);
    }
    add_module(rule, json_get_text(finding, "module"));
    add_functions(rule, finding);
    return g_string_free(rule, false);
}

static void add_rules(struct writer *writer, json_object *process)
{
    json_object *finding;

    FOR_EACH_JSON(finding, json_get(process, "findings")) {
        if (!strcmp(json_get_text(finding, "severity"), "note"))
            continue;
        g_autofree char *rule = rule_for(finding);
        if (!g_hash_table_add(writer->written, g_strdup(rule)))
            continue;
        if (g_hash_table_size(writer->written) > SUPPRESSIONS_MAX_RULES ||
            writer->out->len > SUPPRESSIONS_MAX_BYTES - ROOM_FOR_A_RULE) {
            writer->left_out++;
            continue;
        }
        g_autofree char *message = g_strndup(json_get_text(finding, "message"), LONGEST_COMMENT);
        g_string_append(writer->out, "\n# ");
        escape_append(writer->out, message);
        g_string_append_printf(writer->out, "\n%s", rule);
    }
}

char *suppressions_generate(json_object *report)
{
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct writer writer = {
        g_string_new("# Findings that gputrace --suppressions accepts. Delete the rules for those that you "
                     "will fix.\n"),
        written, 0};
    json_object *process;

    FOR_EACH_JSON(process, json_get(report, "processes"))
        add_rules(&writer, process);
    if (writer.left_out)
        g_string_append_printf(writer.out, "\n# The file is full: %zu more rules were left out.\n",
                               writer.left_out);
    return g_string_free(writer.out, false);
}
