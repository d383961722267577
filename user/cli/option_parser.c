/* Parses a command line by its tables of options, and prints the help from them. */
#include <getopt.h>
#include <math.h>
#include <string.h>

#include "base/words.h"
#include "cli/complain.h"
#include "cli/options.h"

#define FIRST_LONG_CODE 256
#define LONGEST_SECONDS 1e9

struct known_option {
    const struct option_spec *spec;
    void *target;
};

const char *option_parse_seconds(const char *text, uint64_t *ns)
{
    static const char units[] = "smhd";
    static const double factors[] = {1, 60, 3600, 86400};
    char *end;
    double seconds = g_ascii_strtod(text, &end);
    const char *unit = *end ? strchr(units, *end) : units;

    if (end == text || !unit || (*end && end[1]) || !(seconds > 0) ||
        (seconds *= factors[unit - units]) > LONGEST_SECONDS)
        return "a number of seconds above 0, such as 2.5, or 10m for minutes";
    *ns = MAX((uint64_t)(seconds * NS_PER_SECOND), 1);
    return NULL;
}

const char *option_parse_bytes(const char *text, uint64_t least, uint64_t most, uint64_t *bytes)
{
    static const char units[] = "KMG";
    static char expected[128];
    char *end;
    uint64_t number = g_ascii_strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, g_ascii_toupper(*end)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;

    if (g_ascii_isdigit(*text) && !end[unit != NULL] && number <= most >> shift && number << shift >= least) {
        *bytes = number << shift;
        return NULL;
    }
    snprintf(expected, sizeof(expected), "a size from %s to %s, such as 512K or 64M",
             words_for_bytes(least).text, words_for_bytes(most).text);
    return expected;
}

static int argument_of(const struct option_spec *spec)
{
    return !spec->value ? no_argument : *spec->value == '[' ? optional_argument : required_argument;
}

static void print_help(const struct option_group *groups, const char *usage)
{
    fputs(usage, stdout);
    for (const struct option_group *group = groups; group->specs; group++) {
        if (group->title)
            printf("\n%s:\n", group->title);
        for (const struct option_spec *spec = group->specs; spec->take; spec++) {
            g_autofree char *form = g_strdup_printf(
                "%c%c%s%s%s%s", spec->letter ? '-' : ' ', spec->letter ?: ' ',
                !spec->name    ? ""
                : spec->letter ? ", --"
                               : "  --",
                spec->name ?: "", argument_of(spec) == required_argument ? " " : "", spec->value ?: "");
            if (spec->help)
                printf("  %-28s %s\n", form, spec->help);
        }
    }
    printf("\n  %-28s %s\n  %-28s %s\n", "-h, --help", "show this help", "    --version", "show the version");
}

static void list_options(const struct option_group *groups, GArray *known, GArray *long_forms,
                         GString *letters)
{
    const struct option built_in[] = {{"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}};

    g_array_append_vals(long_forms, built_in, ARRAY_SIZE(built_in));
    for (const struct option_group *group = groups; group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->take; spec++) {
            struct option form = {spec->name, argument_of(spec), NULL, FIRST_LONG_CODE + (int)known->len};
            struct known_option entry = {spec, group->target};
            g_array_append_val(known, entry);
            if (spec->name)
                g_array_append_val(long_forms, form);
            if (spec->letter)
                g_string_append_printf(letters, "%c%s", spec->letter, spec->value ? ":" : "");
        }
    }
}

static const struct known_option *find_option(const GArray *known, int code)
{
    for (guint i = 0; i < known->len; i++) {
        const struct known_option *option = &g_array_index(known, struct known_option, i);
        if (code == FIRST_LONG_CODE + (int)i || code == option->spec->letter)
            return option;
    }
    return NULL;
}

/* getopt takes any unique prefix, and a script that used one would break when an option is added. */
static bool is_abbreviated(const struct known_option *option, int code, char **argv)
{
    const char *word = argv[optind - 1 - (optarg && optarg == argv[optind - 1])];

    return code >= FIRST_LONG_CODE && strcspn(word + 2, "=") != strlen(option->spec->name);
}

int options_parse(struct options *options, int argc, char **argv, const struct option_group *groups,
                  const char *usage, bool in_order)
{
    g_autoptr(GArray) known = g_array_new(false, false, sizeof(struct known_option));
    g_autoptr(GArray) long_forms = g_array_new(true, true, sizeof(struct option));
    g_autoptr(GString) letters = g_string_new(in_order ? "+:h" : ":h");

    list_options(groups, known, long_forms, letters);
    optind = 0;
    for (int code;
         (code = getopt_long(argc, argv, letters->str, (struct option *)long_forms->data, NULL)) != -1;) {
        const struct known_option *option = find_option(known, code);
        const char *expected;
        if (code == 'h') {
            print_help(groups, usage);
            return 0;
        }
        if (code == 'V') {
            puts("gputrace " GPUTRACE_VERSION);
            return 0;
        }
        if (code == ':')
            complain("%s needs a value. See --help", argv[optind - 1]);
        else if (!option && optopt > 0 && optopt < FIRST_LONG_CODE)
            complain("there is no option -%c. See --help; a command's own options go after --", optopt);
        else if (!option)
            complain("there is no option %s. See --help; a command's own options go after --",
                     argv[optind - 1]);
        else if (is_abbreviated(option, code, argv))
            complain("options are not abbreviated. Write --%s", option->spec->name);
        else if (!(expected = option->spec->take(option->target, optarg)))
            continue;
        else if (code >= FIRST_LONG_CODE)
            complain("--%s takes %s, not '%s'", option->spec->name, expected, optarg);
        else
            complain("-%c takes %s, not '%s'", code, expected, optarg);
        return STATUS_FAILED;
    }
    options->operands = argv + optind;
    return -1;
}
