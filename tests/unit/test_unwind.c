/* The unwinder, on the test's own stack and against libgcc's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "support/own_stack.h"

#define TRAMPOLINE 0x7fffffffe000ULL

static struct unwound unwound;

static void expect_libgccs_frames(const struct own_code *code, const struct own_stack *own, size_t depth)
{
    for (size_t i = 1; i < depth; i++) {
        const struct loaded *loaded = layout_at(&code->layout, own->addresses[i - 1]);
        assert_non_null(loaded);
        assert_ptr_equal(unwound.places[i].module, loaded->module);
        assert_int_equal(unwound.places[i].offset, own->addresses[i - 1] - loaded->bias);
        assert_int_equal(unwound.places[i].kind, own->is_exact[i - 1] ? PLACE_EXACT : PLACE_RETURN);
    }
}

static void expect_whole_stack(const struct own_code *code, enum stack_form form)
{
    struct own_stack own = own_stack_take(form, 3);

    own_unwind(code, own.record, &unwound);
    g_free(own.record);
    assert_false(unwound.cut);
    assert_int_equal(unwound.depth, own.depth + 1);
    expect_libgccs_frames(code, &own, unwound.depth);
}

static void plain_frames_unwind_to_the_entry_point(void **state)
{
    expect_whole_stack(*state, FORM_PLAIN);
}

static void libcs_frames_unwind(void **state)
{
    expect_whole_stack(*state, FORM_THROUGH_LIBC);
}

static void frames_with_alloca_unwind(void **state)
{
    expect_whole_stack(*state, FORM_ALLOCA);
}

static void realigned_frames_unwind(void **state)
{
    expect_whole_stack(*state, FORM_REALIGNED);
}

static void signal_frames_unwind_to_the_interrupted_instruction(void **state)
{
    size_t exact = 0;

    expect_whole_stack(*state, FORM_IN_SIGNAL_HANDLER);
    for (size_t i = 1; i < unwound.depth; i++)
        exact += unwound.places[i].kind == PLACE_EXACT;
    assert_int_equal(exact, 1);
}

static void threads_stack_unwinds_to_its_clone(void **state)
{
    expect_whole_stack(*state, FORM_IN_THREAD);
}

static void stack_beyond_the_limit_is_cut(void **state)
{
    struct own_stack own = own_stack_take(FORM_PLAIN, STACK_MAX_FRAMES);
    const struct stack *stack = own_unwind(*state, own.record, &unwound);

    g_free(own.record);
    assert_true(stack->cut);
    assert_int_equal(stack->depth, STACK_MAX_FRAMES);
    assert_true(unwound.repeatable);
    assert_int_equal(unwound.shape.count, STACK_MAX_FRAMES);
    expect_libgccs_frames(*state, &own, STACK_MAX_FRAMES);
}

static void short_copy_gives_the_inner_frames_and_is_cut(void **state)
{
    for (enum stack_form form = 0; form < FORM_COUNT; form++) {
        struct own_stack own = own_stack_take(form, 3);
        while (own.record->size) {
            own.record->size -= MIN(own.record->size, 60);
            g_autofree struct stack_record *shorter = own_record_copy(own.record);
            own_unwind(*state, shorter, &unwound);
            assert_true(unwound.cut || unwound.depth == own.depth + 1);
            expect_libgccs_frames(*state, &own, unwound.depth);
        }
        assert_int_equal(unwound.depth, 1);
        g_free(own.record);
    }
}

static void return_address_that_a_probe_swapped_is_put_back(void **state)
{
    struct own_stack own = own_stack_take(FORM_PLAIN, 3);
    g_autofree struct stack_record *record = own.record;
    const struct stack *whole = own_unwind(*state, record, &unwound);
    size_t slot = unwound.shape.slots[0];

    assert_int_equal(own_record_words(record)[slot], own.addresses[0]);
    own_record_words(record)[slot] = TRAMPOLINE;
    assert_ptr_not_equal(own_unwind(*state, record, &unwound), whole);
    record->hijacks[1] = (struct hijack){record->registers.sp + slot * 8, own.addresses[0], (uint64_t)unwind};
    const struct stack *repaired = own_unwind(*state, record, &unwound);
    assert_int_equal(repaired->depth, whole->depth + 1);
    assert_int_equal(repaired->frames[1]->kind, PLACE_ENTRY);
    assert_string_equal(place_names(repaired->frames[1])->frames[0].function, "unwind");
    assert_memory_equal(repaired->frames + 2, whole->frames + 1, (whole->depth - 1) * sizeof(void *));
}

static void call_through_a_bad_pointer_shows_its_caller(void **state)
{
    struct own_stack own = own_stack_take(FORM_PLAIN, 3);
    g_autofree struct stack_record *record = own.record;

    own_unwind(*state, record, &unwound);
    uint32_t popped = unwound.shape.slots[0] * 8u;
    /* As if the innermost function had not begun: its return address is on top. */
    memmove(record->bytes, record->bytes + popped, record->size -= popped);
    record->registers.sp += popped;
    record->registers.ip = 0;
    own_unwind(*state, record, &unwound);
    assert_null(unwound.places[0].module);
    assert_true(unwound.depth > 4);
    expect_libgccs_frames(*state, &own, 5);
}

static void garbage_ends_within_the_limit(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct own_stack own = own_stack_take(FORM_IN_SIGNAL_HANDLER, 3);
    g_autofree struct stack_record *record = own.record;
    unsigned cut = 0;

    for (int round = 0; round < 500; round++) {
        for (size_t i = 0; i < record->size / 8; i++) {
            uint64_t code = own.addresses[g_rand_int(random) % own.depth] + g_rand_int(random) % 64;
            uint64_t frame = record->registers.sp + g_rand_int(random) % record->size / 8 * 8ULL;
            own_record_words(record)[i] = g_rand_boolean(random) ? code : frame;
        }
        own_unwind(*state, record, &unwound);
        assert_in_range(unwound.depth, 1, STACK_MAX_FRAMES);
        cut += unwound.cut;
    }
    assert_true(cut > 250);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_frames_unwind_to_the_entry_point),
        cmocka_unit_test(libcs_frames_unwind),
        cmocka_unit_test(frames_with_alloca_unwind),
        cmocka_unit_test(realigned_frames_unwind),
        cmocka_unit_test(signal_frames_unwind_to_the_interrupted_instruction),
        cmocka_unit_test(threads_stack_unwinds_to_its_clone),
        cmocka_unit_test(stack_beyond_the_limit_is_cut),
        cmocka_unit_test(short_copy_gives_the_inner_frames_and_is_cut),
        cmocka_unit_test(return_address_that_a_probe_swapped_is_put_back),
        cmocka_unit_test(call_through_a_bad_pointer_shows_its_caller),
        cmocka_unit_test(garbage_ends_within_the_limit),
    };

    return cmocka_run_group_tests(tests, own_code_set_up, own_code_tear_down);
}
