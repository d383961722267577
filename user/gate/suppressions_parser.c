/* Reads suppression files, as people type them. */
#include <errno.h>
#include <string.h>

#include "check/finding.h"
#include "gate/glob.h"
#include "gate/rule.h"

static const struct {
    const char *keyword, *field;
    bool is_of_frame;
} keywords[] = {
    {"module", "module", false}, {"function", "function", true}, {"through", "module", true},
    {"api", "api", false},       {"type", "type", false},        {"cause", "cause", false},
};

struct parser {
    const char *name;
    size_t line;
    size_t room; /* for rules */
    GPtrArray *rules;
};

static void clear_condition(void *condition)
{
    g_free(((struct condition *)condition)->glob);
}

static void free_rule(void *data)
{
    struct rule *rule = data;

    g_free(rule->place);
    g_free(rule->kind);
    g_array_unref(rule->conditions);
    g_free(rule);
}

struct suppressions *suppressions_new(void)
{
    struct suppressions *suppressions = g_new(struct suppressions, 1);

    suppressions->rules = g_ptr_array_new_with_free_func(free_rule);
    return suppressions;
}

void suppressions_free(struct suppressions *suppressions)
{
    if (suppressions)
        g_ptr_array_unref(suppressions->rules);
    g_free(suppressions);
}

static PRINTF_LIKE(2, 3) char *mistake(const struct parser *parser, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    return g_strdup_printf("%s:%zu: %s", parser->name, parser->line, what);
}

static char *begin_rule(struct parser *parser, const char *value)
{
    g_autofree char *kind = g_ascii_strdown(value, -1);
    g_autoptr(GString) kinds = g_string_new(NULL);
    enum finding_kind known = 0;

    while (known < FINDING_KIND_COUNT && !glob_matches(kind, finding_kind_name(known)))
        g_string_append_printf(kinds, "%s, ", finding_kind_name(known++));
    if (known == FINDING_KIND_COUNT)
        return mistake(parser, "'%.80s' is no kind of finding. Use one of %sor *", value, kinds->str);
    if (parser->rules->len == parser->room)
        return mistake(parser, "there are more than %d rules. Join some with globs", SUPPRESSIONS_MAX_RULES);
    struct rule *rule = g_new0(struct rule, 1);
    rule->place = g_strdup_printf("%s:%zu", parser->name, parser->line);
    rule->kind = g_steal_pointer(&kind);
    rule->conditions = g_array_new(false, false, sizeof(struct condition));
    g_array_set_clear_func(rule->conditions, clear_condition);
    g_ptr_array_add(parser->rules, rule);
    return NULL;
}

static char *add_condition(struct parser *parser, size_t which, const char *value)
{
    const char *keyword = keywords[which].keyword;
    struct condition added = {keywords[which].field, keywords[which].is_of_frame, NULL};

    if (!parser->rules->len)
        return mistake(parser, "'%s' belongs to no rule. Put a line 'suppress KIND' before it", keyword);
    if (!*value)
        return mistake(parser, "'%s' needs a name or a glob after it", keyword);
    GArray *conditions = ((struct rule *)parser->rules->pdata[parser->rules->len - 1])->conditions;
    if (conditions->len == SUPPRESSIONS_MAX_CONDITIONS)
        return mistake(parser, "a rule has at most %d conditions. Drop some", SUPPRESSIONS_MAX_CONDITIONS);
    for (guint i = 0; i < conditions->len && !added.is_of_frame; i++) {
        const struct condition *former = &g_array_index(conditions, struct condition, i);
        if (!former->is_of_frame && !strcmp(former->field, added.field))
            return mistake(parser, "a finding has one %s. Begin another rule with 'suppress KIND'", keyword);
    }
    bool is_name = !strcmp(added.field, "module") || !strcmp(added.field, "function");
    if (!strcmp(added.field, "module") && strchr(value, '/'))
        return mistake(parser, "'%s' takes a file's name without its folder", keyword);
    added.glob = is_name ? g_strdup(value) : g_ascii_strdown(value, -1);
    g_array_append_val(conditions, added);
    return NULL;
}

/* No-break spaces come from web pages, and a BOM in mid-file from `cat`. */
static bool is_blank(const char *text)
{
    gunichar c = g_utf8_get_char_validated(text, -1);

    return g_unichar_validate(c) && (g_unichar_isspace(c) || c == 0xfeff || c == 0x200b);
}

static char *skip_blanks(char *text)
{
    while (is_blank(text))
        text = g_utf8_next_char(text);
    return text;
}

/* Drops the comment and the blanks around what is left. A # within a word is part of a lambda's name. */
static char *trim(char *line)
{
    char *start = skip_blanks(line);
    char *end = start;

    for (char *at = start; *at && *at != '#'; at = skip_blanks(at)) {
        while (*at && !is_blank(at))
            at++;
        end = at;
    }
    *end = '\0';
    return start;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || *value != '"' || value[length - 1] != '"')
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static char *parse_line(struct parser *parser, const char *text, size_t length)
{
    if (length > SUPPRESSIONS_MAX_LINE)
        return mistake(parser, "the line is longer than %d bytes. Shorten it with *", SUPPRESSIONS_MAX_LINE);
    if (memchr(text, '\0', length))
        return mistake(parser, "this is not text. Save the file as UTF-8");
    g_autofree char *copy = g_strndup(text, length);
    char *line = trim(copy);
    if (!*line)
        return NULL;
    if (!g_utf8_validate(line, -1, NULL))
        return mistake(parser, "this is not UTF-8. Save the file as that");
    char *value = line;
    while (*value && !is_blank(value) && !strchr(":=", *value))
        value++;
    g_autofree char *keyword = g_ascii_strdown(line, value - line);
    value = skip_blanks(value);
    value = unquote(skip_blanks(value + (*value == ':' || *value == '=')));
    if (!strcmp(keyword, "suppress"))
        return begin_rule(parser, value);
    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
        if (!strcmp(keyword, keywords[i].keyword))
            return add_condition(parser, i, value);
    return mistake(parser,
                   "'%.80s' is no keyword. A line begins with suppress, module, function, through, api, "
                   "type or cause, or with # for a comment",
                   keyword);
}

static char *parse_lines(struct parser *parser, const char *text, size_t size)
{
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && text[end] != '\n' && text[end] != '\r';)
            end++;
        parser->line++;
        char *error = parse_line(parser, text + start, end - start);
        if (error)
            return error;
        end += end + 1 < size && text[end] == '\r' && text[end + 1] == '\n';
    }
    return NULL;
}

char *suppressions_parse(struct suppressions *suppressions, const char *name, const char *text, size_t size)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func(free_rule);
    struct parser parser = {name, 0, SUPPRESSIONS_MAX_RULES - suppressions->rules->len, rules};
    g_autofree char *converted = NULL;

    if (size > SUPPRESSIONS_MAX_BYTES)
        return g_strdup_printf("%s is larger than %d MiB, the most for a suppression file. Check the name",
                               name, SUPPRESSIONS_MAX_BYTES >> 20);
    if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) {
        if (!(text = converted = g_convert(text, (gssize)size, "UTF-8", "UTF-16", NULL, &size, NULL)))
            return g_strdup_printf("%s is damaged UTF-16. Save the file as UTF-8", name);
    }
    char *error = parse_lines(&parser, text, size);
    if (!error)
        g_ptr_array_extend_and_steal(suppressions->rules, g_steal_pointer(&rules));
    return error;
}

char *suppressions_load(struct suppressions *suppressions, const char *path)
{
    g_autofree char *text = g_malloc(SUPPRESSIONS_MAX_BYTES + 1);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, SUPPRESSIONS_MAX_BYTES + 1, file) : 0;

    if (!file || ferror(file))
        return g_strdup_printf("cannot read %s: %s. --gen-suppressions writes such a file", path,
                               g_strerror(errno));
    return suppressions_parse(suppressions, path, text, size);
}
