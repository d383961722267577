#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "gate/glob.h"
#include "gate/suppressions.h"

static const char leak[] =
    "{'kind':'handle-leak','severity':'warning','module':'libdrv.so.2.1','api':'opencl','type':'mem',"
    "'stacks':[{'frames':[{'function':'clCreateBuffer','module':'libOpenCL.so.1'},"
    "{'function':'pool::get(char*)::{lambda()#1}','module':'libdrv.so.2.1','offset':16},"
    "{'module':'libdrv.so.2.1'},{'function':'main','module':'app'}]},"
    "{'frames':[{'function':'keep','module':'app'}]}]}";

static bool accepts_bytes(const char *text, size_t size, const char *json)
{
    struct suppressions *suppressions = suppressions_new();
    g_autoptr(json_object) finding = json_tokener_parse(json);
    g_autofree char *error = suppressions_parse(suppressions, "f", text, size);

    assert_non_null(finding);
    assert_string_equal(error ?: "", "");
    bool accepted = suppressions_match(suppressions, finding);
    suppressions_free(suppressions);
    return accepted;
}

static bool accepts(const char *text)
{
    return accepts_bytes(text, strlen(text), leak);
}

static void expect_mistake(const char *text, size_t size, const char *start)
{
    struct suppressions *suppressions = suppressions_new();
    g_autoptr(json_object) finding = json_tokener_parse(leak);
    g_autofree char *error = suppressions_parse(suppressions, "f", text, size);

    assert_non_null(error);
    g_autofree char *head = g_strndup(error, strlen(start));
    assert_string_equal(head, start);
    assert_null(suppressions_match(suppressions, finding));
    suppressions_free(suppressions);
}

#define EXPECT_MISTAKE(text, start) expect_mistake(text, sizeof(text) - 1, start)

static void globs_match_whole_names(UNUSED void **state)
{
    assert_true(glob_matches("lib*.so*", "libx.so"));
    assert_true(glob_matches("*ab", "aab"));
    assert_true(glob_matches("a?c", "aéc"));
    assert_true(glob_matches("operator[]", "operator[]"));
    assert_true(glob_matches("f(char\\*)", "f(char*)"));
    assert_false(glob_matches("f(char\\*)", "f(char const*)"));
    assert_false(glob_matches("lib", "libx"));
    assert_false(glob_matches("a?", "a"));
}

static void every_condition_must_hold(UNUSED void **state)
{
    assert_true(accepts("suppress handle-leak\nmodule libdrv.so*\napi opencl\ntype mem"));
    assert_false(accepts("suppress thread-leak\nmodule libdrv.so*"));
    assert_false(accepts("suppress *\nmodule app"));
    assert_true(accepts("suppress *\nthrough app"));
    assert_false(accepts("suppress *\nmodule libdrv.so*\ntype event"));
    assert_false(accepts("suppress *\ncause unknown"));
    assert_false(accepts(""));
}

static void frames_match_in_order_within_one_stack(UNUSED void **state)
{
    assert_true(accepts("suppress *\nfunction clCreate*\nfunction main"));
    assert_true(accepts("suppress *\nfunction keep"));
    assert_false(accepts("suppress *\nfunction main\nfunction clCreate*"));
    assert_false(accepts("suppress *\nfunction main\nfunction main"));
    assert_false(accepts("suppress *\nfunction main\nfunction keep"));
}

static void ways_of_typing_change_nothing(UNUSED void **state)
{
    static const char *const forms[] = {
        "suppress handle-leak\r\n function %s\r\n",
        "suppress handle-leak\rfunction %s\r",
        "\xef\xbb\xbfsuppress handle-leak\nfunction %s",
        "\tSuppress\tHANDLE-LEAK \t\n\n\tFUNCTION\t%s  \n Type MEM",
        "# caf\xe9\nsuppress handle-leak # why\n  # more\nfunction %s\t#1",
        "suppress: handle-leak\nfunction = \"%s\"",
        "suppress\xc2\xa0handle-leak\nfunction %s\xc2\xa0",
    };

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        g_autoptr(GString) right = g_string_new(forms[i]);
        g_autoptr(GString) wrong = g_string_new(forms[i]);
        g_string_replace(right, "%s", "*{lambda()#1}", 1);
        g_string_replace(wrong, "%s", "*{lambda()#2}", 1);
        assert_true(accepts(right->str));
        assert_false(accepts(wrong->str));
    }
}

static void utf16_is_read(UNUSED void **state)
{
    size_t size;
    g_autofree char *text =
        g_convert("suppress *\r\nmodule libdrv*", -1, "UTF-16", "UTF-8", NULL, &size, NULL);

    assert_true(accepts_bytes(text, size, leak));
    expect_mistake(text, size - 1, "f is damaged");
}

static void mistakes_name_their_line_and_add_no_rule(UNUSED void **state)
{
    EXPECT_MISTAKE("suppress *\r\n\r\nsuppress handle-leek", "f:3: 'handle-leek' is no kind");
    EXPECT_MISTAKE("suppress", "f:1: '' is no kind");
    EXPECT_MISTAKE("module x", "f:1: 'module' belongs to no rule");
    EXPECT_MISTAKE("suppress *\nfunction # none", "f:2: 'function' needs");
    EXPECT_MISTAKE("suppress *\nmodule a\nmodule b", "f:3: a finding has one module");
    EXPECT_MISTAKE("suppress *\nmodule /usr/lib/a.so", "f:2: 'module' takes a file's name");
    EXPECT_MISTAKE("suppress *\nrace:foo", "f:2: 'race' is no keyword");
    EXPECT_MISTAKE("suppress *\nmodule a\0b", "f:2: this is not text");
    EXPECT_MISTAKE("suppress *\nmodule caf\xe9", "f:2: this is not UTF-8");
}

static void expect_limit(const char *first, const char *piece, size_t most, const char *start)
{
    g_autoptr(GString) text = g_string_new(first);

    for (size_t i = 0; i < most; i++)
        g_string_append(text, piece);
    accepts(text->str);
    g_string_append(text, piece);
    expect_mistake(text->str, text->len, start);
}

static void limits_are_exact(UNUSED void **state)
{
    expect_limit("", "#", SUPPRESSIONS_MAX_LINE, "f:1: the line is longer");
    expect_limit("", "suppress *\n", SUPPRESSIONS_MAX_RULES, "f:10001: there are more than");
    expect_limit("suppress *\n", "function f\n", SUPPRESSIONS_MAX_CONDITIONS, "f:34: a rule has at most");
    expect_limit("", "###############\n", SUPPRESSIONS_MAX_BYTES / 16, "f is larger than 4 MiB");
}

static char *generate(const char *finding)
{
    g_autofree char *text = g_strdup_printf("{'processes':[{'findings':[%s]}]}", finding);
    g_autoptr(json_object) report = json_tokener_parse(text);

    return suppressions_generate(report);
}

static void generated_rule_survives_a_rebuild_and_an_upgrade(UNUSED void **state)
{
    g_autofree char *rules = generate(leak);
    g_autoptr(GString) later = g_string_new(leak);

    g_string_replace(later, "so.2.1", "so.3", 0);
    g_string_replace(later, ":16", ":32", 0);
    assert_true(accepts_bytes(rules, strlen(rules), later->str));
    g_string_replace(later, "(char*)", "(char const*)", 0);
    assert_false(accepts_bytes(rules, strlen(rules), later->str));
}

static void generated_rule_matches_any_name(UNUSED void **state)
{
    g_autofree char *endless = g_strnfill(3 * (size_t)SUPPRESSIONS_MAX_LINE, 'x');
    const char *const names[] = {"#a",        "a #b",  " a ",       "=a",       ":a",
                                 "\\\"a\\\"", "a\\\\", "a\\u00a0#", "a\\r\\nb", endless};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        g_autoptr(GString) finding = g_string_new(leak);
        g_string_replace(finding, "pool::get(char*)::{lambda()#1}", names[i], 1);
        g_autofree char *rules = generate(finding->str);
        assert_true(accepts_bytes(rules, strlen(rules), finding->str));
        assert_false(accepts(rules));
    }
}

static void applying_rules_twice_changes_nothing(UNUSED void **state)
{
    static const char rules[] = "suppress handle-leak\nsuppress *\napi opencl\nsuppress hang";
    g_autofree char *text =
        g_strdup_printf("{'processes':[null,{'findings':[%s,7,{'kind':'crash'}]}]}", leak);
    g_autoptr(json_object) report = json_tokener_parse(text);
    json_object *process = json_object_array_get_idx(json_get(report, "processes"), 1);

    for (int round = 0; round < 2; round++) {
        struct suppressions *suppressions = suppressions_new();
        assert_null(suppressions_parse(suppressions, "f", rules, strlen(rules)));
        suppressions_apply(suppressions, report);
        suppressions_free(suppressions);
        assert_int_equal(json_count(json_get(process, "findings")), 2);
        assert_int_equal(json_count(json_get(process, "suppressed")), 1);
        assert_int_equal(json_count(json_get(report, "unused_suppressions")), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_whole_names),
        cmocka_unit_test(every_condition_must_hold),
        cmocka_unit_test(frames_match_in_order_within_one_stack),
        cmocka_unit_test(ways_of_typing_change_nothing),
        cmocka_unit_test(utf16_is_read),
        cmocka_unit_test(mistakes_name_their_line_and_add_no_rule),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(generated_rule_survives_a_rebuild_and_an_upgrade),
        cmocka_unit_test(generated_rule_matches_any_name),
        cmocka_unit_test(applying_rules_twice_changes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
