#include "fixtures/subject.h"
#include "stack/demangle.h"
#include "stack/range_index.h"

static void assert_mark(const char *program, const char *label, const char *pattern)
{
    AUTO_SUBJECT subject = subject_open(program);

    assert_frames(&subject, marked_address(program, label), pattern);
}

static void c_frames_have_their_lines_in_every_build(UNUSED void **state)
{
    static const char *const builds[] = {"cc -O0 -g",
                                         "cc -O2 -gdwarf-5",
                                         "cc -O2 -gdwarf-4",
                                         "cc -O2 -g -flto",
                                         "cc -O2 -g -gz=zlib",
                                         "cc -O2 -g -gz=zlib-gnu",
                                         "cc -O2 -g -no-pie",
                                         "cc -O2 -g -gdwarf64",
                                         "clang -O0 -g",
                                         "clang -O2 -gdwarf-5",
                                         "clang -O2 -gdwarf-4",
                                         "clang -O2 -g -flto -fuse-ld=lld",
                                         "clang -O2 -g -ffunction-sections"};

    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        print_message("%s\n", builds[i]);
        shell("%s " FIXTURES "/inlined.c -o \"$OUT/c\"; objcopy -R .debug_aranges \"$OUT/c\"", builds[i]);
        assert_mark("c", "nested", NESTED_FRAMES);
        assert_mark("c", "clone", "cloned inlined.c:400");
        assert_mark("c", "cold", "split inlined.c:500");
    }
}

static void cxx_names_are_qualified_in_every_build(UNUSED void **state)
{
    static const char *const builds[] = {"c++ -O0 -g",       "c++ -O2 -g",     "c++ -O2 -gdwarf-4",
                                         "c++ -O2 -g -flto", "clang++ -O2 -g", "clang++ -O0 -gdwarf-4"};

    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        print_message("%s\n", builds[i]);
        shell("%s " FIXTURES "/inlined.cpp -o \"$OUT/cxx\"", builds[i]);
        assert_mark("cxx", "static", "gpu::local* inlined.cpp:200 < gpu::run(int) inlined.cpp:700");
        assert_mark("cxx", "anonymous",
                    "gpu::(anonymous namespace)::Hidden::touch* inlined.cpp:300 < gpu::run(int) *:701");
        assert_mark("cxx", "method", "gpu::Pool<int>::grow* inlined.cpp:400 < gpu::run(int) *:702");
        assert_mark("cxx", "lambda", "gpu::run*::operator()* inlined.cpp:500 < gpu::run(int) *:703");
        assert_mark("cxx", "task", "gpu::run(int)::*::operator()() const inlined.cpp:600");
    }
}

static void either_symbols_or_dwarf_suffice_for_a_name(UNUSED void **state)
{
    shell("cc -O2 -g " FIXTURES "/inlined.c -o \"$OUT/c\"; cd \"$OUT\"; nm c | grep -q split.cold;"
          "nm c | grep -q cloned.constprop; objcopy -g c symbols; objcopy -S c bare;"
          "objcopy -S --keep-section='.debug_*' c dwarf");
    assert_mark("symbols", "nested", NESTED_SYMBOL);
    assert_mark("symbols", "clone", "cloned ?:0");
    assert_mark("symbols", "cold", "split ?:0");
    assert_mark("dwarf", "nested", NESTED_FRAMES);
    assert_mark("bare", "nested", "");
}

static void source_paths_are_absolute(UNUSED void **state)
{
    struct source_frame frames[SYMBOLS_MAX_INLINED];

    shell("cc -gdwarf-4 " FIXTURES "/inlined.c -o \"$OUT/c\"");
    AUTO_SUBJECT subject = subject_open("c");
    assert_int_equal(symbols_resolve(subject.symbols, address_of(&subject, "main"), frames), 1);
    assert_true(g_path_is_absolute(frames[0].file) && g_file_test(frames[0].file, G_FILE_TEST_EXISTS));
}

static void discarded_code_lends_no_name_or_line(UNUSED void **state)
{
    shell("{ echo '#include \"inlined.c\"'; echo 'void unused(void) {'; yes 'inner(\"\");' | head -2000;"
          "echo '}'; } | cc -g -xc - -I" FIXTURES " -ffunction-sections -Wl,--gc-sections -o \"$OUT/c\"");
    assert_mark("c", "nested", "inner ?:0 < middle inlined.c:200 < outer inlined.c:300");
}

static void too_deep_inlining_keeps_both_ends(UNUSED void **state)
{
    struct source_frame frames[SYMBOLS_MAX_INLINED];

    shell(
        "{ echo '#include \"mark.h\"'; echo '#define f0() inner(\"deep\")'; for i in $(seq 40); do "
        "echo \"static INLINED void f$i(void) { f$((i - 1))(); }\"; done; echo 'int main(void) { f40(); }'; }"
        "| cc -g -xc - -I" FIXTURES " -o \"$OUT/c\"");
    AUTO_SUBJECT subject = subject_open("c");
    assert_int_equal(symbols_resolve(subject.symbols, marked_address("c", "deep"), frames),
                     SYMBOLS_MAX_INLINED);
    assert_string_equal(frames[0].function, "inner");
    assert_string_equal(frames[SYMBOLS_MAX_INLINED - 1].function, "main");
    assert_int_equal(frames[SYMBOLS_MAX_INLINED - 1].line, 43);
}

static void libc_functions_go_by_their_public_names(UNUSED void **state)
{
    static const char *const names[] = {"mprotect", "pthread_create", "pthread_join",    "__libc_start_main",
                                        "exit",     "free",           "dl_iterate_phdr", "pthread_mutex_lock",
                                        "raise",    "_exit",          "fflush"};
    g_autofree char *path = system_library("libc.so.6");
    AUTO_SUBJECT libc = subject_open(path);

    /* Only libc6-dbg has this one, and with it come the internal aliases. */
    address_of(&libc, "__GI_exit");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        struct source_frame frames[SYMBOLS_MAX_INLINED];
        size_t count = symbols_resolve(libc.symbols, address_of(&libc, names[i]), frames);
        assert_true(count > 0 && frames[0].line > 0);
        assert_string_equal(frames[count - 1].function, names[i]);
    }
}

static void a_symbol_covers_only_its_own_bytes(UNUSED void **state)
{
    shell("cc -shared " FIXTURES "/calls.s -o \"$OUT/calls\"");
    AUTO_SUBJECT subject = subject_open("calls");
    assert_frames(&subject, address_of(&subject, "exported"), "exported ?:0");
    assert_frames(&subject, address_of(&subject, "exported") + 1, "");
    assert_frames(&subject, address_of(&subject, "after_plt"), "caller ?:0");
    assert_frames(&subject, address_of(&subject, "unsized") + 1, "unsized ?:0");
    assert_frames(&subject, address_of(&subject, "pointer"), "");
}

static void variables_are_found_by_address_and_name(UNUSED void **state)
{
    uint64_t address = 0;
    uint64_t size = 0;
    uint64_t distance = 0;

    shell("cc " FIXTURES "/inlined.c -o \"$OUT/c\"; c++ " FIXTURES "/inlined.cpp -o \"$OUT/cxx\"");
    AUTO_SUBJECT c = subject_open("c");
    AUTO_SUBJECT cxx = subject_open("cxx");
    assert_true(symbols_find(c.symbols, "table", &address, &size));
    assert_int_equal(size, 64);
    assert_string_equal(symbols_variable_at(c.symbols, address + 63, &distance), "table");
    assert_int_equal(distance, 63);
    assert_null(symbols_variable_at(c.symbols, address_of(&c, "main"), &distance));
    assert_false(symbols_find(c.symbols, "tab", &address, &size));
    assert_false(symbols_find(c.symbols, "printf", &address, &size));
    assert_string_equal(symbols_variable_at(cxx.symbols, address_of(&cxx, "_ZN3gpu10pool_countE"), &distance),
                        "gpu::pool_count");
}

static void assert_callee(const struct subject *subject, uint64_t address, const char *expected)
{
    const char *name = symbols_callee(subject->symbols, address);

    assert_string_equal(name ? name : "", expected);
}

static void callees_are_named_through_every_kind_of_plt(UNUSED void **state)
{
    static const char *const links[] = {"-z lazy", "-z now", "-z ibtplt", "-fuse-ld=lld"};
    static const char *const calls[][2] = {
        {"after_plt", "puts"},         {"after_plt_got", "abort"}, {"after_got", "getpid"},
        {"after_own_plt", "exported"}, {"after_inside", ""},       {"after_register", ""},
        {"after_table", ""},           {"after_variable", ""},     {"after_constant", ""},
        {"after_indexed", ""},         {"after_jump", ""}};

    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        shell("cc -shared %s " FIXTURES "/calls.s -o \"$OUT/calls\"; cd \"$OUT\";"
              "echo '{ global: exported; local: *; };' >exports",
              links[i]);
        /* In this one, only the unwind table tells where an instruction of the caller begins. */
        shell("cc -shared %s -Wl,--version-script=\"$OUT/exports\" " FIXTURES "/calls.s -o \"$OUT/hidden\";"
              "strip \"$OUT/hidden\" -o \"$OUT/stripped\"",
              links[i]);
        AUTO_SUBJECT whole = subject_open("calls");
        AUTO_SUBJECT hidden = subject_open("hidden");
        AUTO_SUBJECT stripped = subject_open("stripped");

        assert_frames(&stripped, address_of(&hidden, "caller"), "");
        assert_callee(&whole, address_of(&whole, "after_direct"), "internal");
        assert_callee(&whole, 0, "");
        for (size_t c = 0; c < ARRAY_SIZE(calls); c++) {
            assert_callee(&whole, address_of(&whole, calls[c][0]), calls[c][1]);
            assert_callee(&stripped, address_of(&hidden, calls[c][0]), calls[c][1]);
        }
    }
}

static void assert_demangles(const char *name, const char *expected)
{
    g_autofree char *text = demangle_symbol(name);

    assert_string_equal(text, expected);
}

static void names_lose_only_versions_and_clone_marks(UNUSED void **state)
{
    assert_demangles("_ZL4growi.isra.0.cold", "grow(int)");
    assert_demangles("pthread_create@@GLIBC_2.34", "pthread_create");
    assert_demangles("main.worker.func1", "main.worker.func1");
    assert_demangles("f", "f"); /* not the type `float` */
    assert_demangles("_Z9broken", "_Z9broken");
}

static void a_name_that_doubles_forty_times_loses_its_parameters(UNUSED void **state)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    g_autoptr(GString) name = g_string_new("_ZN3gpu3runE1A1BIS0_S0_E");

    for (int part = 2; part < 42; part++) {
        g_autofree char *last = g_strdup_printf("S%c%c_", digits[part / 36], digits[part % 36]);
        g_string_append_printf(name, "S1_I%s%sE", last, last);
    }
    assert_demangles(name->str, "gpu::run");
}

static void the_range_index_agrees_with_a_linear_search(UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 2000; round++) {
        struct range_index index = {0};
        uint32_t starts[10];
        uint32_t ends[10];

        for (uint32_t i = 0; i < ARRAY_SIZE(starts); i++) {
            starts[i] = g_rand_int(random) % 30;
            ends[i] = g_rand_int(random) % 30;
            range_index_add(&index, starts[i], ends[i], i);
        }
        range_index_seal(&index);
        for (uint32_t address = 0; address < 31; address++) {
            uint32_t best = UINT32_MAX;
            uint32_t found = UINT32_MAX;
            for (uint32_t i = 0; i < ARRAY_SIZE(starts); i++)
                if (starts[i] <= address && address < ends[i] &&
                    (best == UINT32_MAX || starts[i] > starts[best] ||
                     (starts[i] == starts[best] && ends[i] <= ends[best])))
                    best = i;
            range_index_find(&index, address, &found);
            assert_int_equal(found, best);
        }
        range_index_clear(&index);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(c_frames_have_their_lines_in_every_build),
        cmocka_unit_test(cxx_names_are_qualified_in_every_build),
        cmocka_unit_test(either_symbols_or_dwarf_suffice_for_a_name),
        cmocka_unit_test(source_paths_are_absolute),
        cmocka_unit_test(discarded_code_lends_no_name_or_line),
        cmocka_unit_test(too_deep_inlining_keeps_both_ends),
        cmocka_unit_test(libc_functions_go_by_their_public_names),
        cmocka_unit_test(a_symbol_covers_only_its_own_bytes),
        cmocka_unit_test(variables_are_found_by_address_and_name),
        cmocka_unit_test(callees_are_named_through_every_kind_of_plt),
        cmocka_unit_test(names_lose_only_versions_and_clone_marks),
        cmocka_unit_test(a_name_that_doubles_forty_times_loses_its_parameters),
        cmocka_unit_test(the_range_index_agrees_with_a_linear_search),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
