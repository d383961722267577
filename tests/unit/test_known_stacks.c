/* The words in a stack's shape decide how it unwinds, so they may stand for it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "stack/known.h"
#include "support/own_stack.h"

struct lesson_plan {
    struct known_stacks *known;
    struct stack_record *record;
    const struct stack *stack;
    struct stack_shape shape;
};

static struct unwound unwound;
static struct stack_lesson lesson;

static struct lesson_plan learn(const struct own_code *code, enum stack_form form)
{
    struct lesson_plan plan = {known_stacks_new(), .record = own_stack_take(form, 3).record};

    plan.record->head.time = monotonic_ns();
    plan.stack = own_unwind(code, plan.record, &unwound);
    plan.shape = unwound.shape;
    assert_true(unwound.repeatable);
    assert_null(known_stacks_find(plan.known, plan.record, &lesson));
    known_stacks_add(plan.known, plan.record, &plan.shape, plan.stack);
    return plan;
}

static void clear_plan(struct lesson_plan *plan)
{
    known_stacks_free(plan->known);
    g_free(plan->record);
}

#define AUTO_PLAN __attribute__((cleanup(clear_plan))) struct lesson_plan

static uint64_t random_word(GRand *random)
{
    return (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
}

static void scrambling_all_other_words_changes_nothing(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (enum stack_form form = 0; form < FORM_COUNT; form++) {
        AUTO_PLAN plan = learn(*state, form);
        g_autofree struct stack_record *other = own_record_copy(plan.record);
        for (size_t i = 0; i < other->size / 8; i++)
            own_record_words(other)[i] = random_word(random);
        for (size_t i = 0; i < plan.shape.count; i++)
            own_record_words(other)[plan.shape.slots[i]] = own_record_words(plan.record)[plan.shape.slots[i]];
        other->registers = (struct registers){.ip = other->registers.ip,
                                              .sp = other->registers.sp,
                                              .bp = plan.shape.uses_bp ? other->registers.bp : 1};
        assert_ptr_equal(own_unwind(*state, other, &unwound), plan.stack);
        assert_ptr_equal(known_stacks_find(plan.known, other, &lesson), plan.stack);
    }
}

static void changing_any_bit_of_the_shape_is_noticed(void **state)
{
    for (enum stack_form form = 0; form < FORM_COUNT; form++) {
        AUTO_PLAN plan = learn(*state, form);
        assert_true(plan.shape.count >= plan.stack->depth - 1);
        for (size_t i = 0; i < plan.shape.count * 64UL; i++) {
            uint64_t *word = &own_record_words(plan.record)[plan.shape.slots[i / 64]];
            *word ^= 1ULL << i % 64;
            assert_null(known_stacks_find(plan.known, plan.record, &lesson));
            *word ^= 1ULL << i % 64;
        }
    }
}

static void first_frame_pointer_counts_only_where_it_was_used(void **state)
{
    unsigned users = 0;

    for (enum stack_form form = 0; form < FORM_COUNT; form++) {
        AUTO_PLAN plan = learn(*state, form);
        plan.record->registers.bp += 16;
        assert_ptr_equal(known_stacks_find(plan.known, plan.record, &lesson),
                         plan.shape.uses_bp ? NULL : plan.stack);
        users += plan.shape.uses_bp;
    }
    assert_true(users > 0);
}

static void another_seed_is_another_stack(void **state)
{
    AUTO_PLAN plan = learn(*state, FORM_PLAIN);

    plan.record->seed++;
    assert_null(known_stacks_find(plan.known, plan.record, &lesson));
}

/* Swapping words makes many stacks at one ip and sp, with more shapes than there are ways. */
static void recognised_stack_is_always_the_one_that_unwinding_gives(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (enum stack_form form = 0; form < FORM_COUNT; form++) {
        AUTO_PLAN plan = learn(*state, form);
        unsigned recognised = 0;
        for (int round = 0; round < 2000; round++) {
            g_autofree struct stack_record *other = own_record_copy(plan.record);
            own_record_words(other)[plan.shape.slots[g_rand_int(random) % plan.shape.count]] =
                own_record_words(other)[plan.shape.slots[g_rand_int(random) % plan.shape.count]];
            const struct stack *slow = own_unwind(*state, other, &unwound);
            const struct stack *fast = known_stacks_find(plan.known, other, &lesson);
            assert_ptr_equal(fast ?: slow, slow);
            recognised += fast != NULL;
            if (!fast && unwound.repeatable)
                known_stacks_add(plan.known, other, &unwound.shape, slow);
        }
        assert_in_range(recognised, 50, 1950);
    }
}

static void stack_is_taught_again_only_if_the_lesson_had_time_to_arrive(void **state)
{
    AUTO_PLAN plan = learn(*state, FORM_ALLOCA);

    known_stacks_find(plan.known, plan.record, &lesson);
    assert_int_equal(lesson.id, plan.stack->id);
    assert_true(lesson.shape_is_new);
    assert_int_equal(lesson.shape.count, plan.shape.count);
    assert_memory_equal(lesson.shape.slots, plan.shape.slots, plan.shape.count * sizeof(*plan.shape.slots));
    known_stacks_find(plan.known, plan.record, &lesson);
    assert_int_equal(lesson.id, 0);
    plan.record->head.time = monotonic_ns() + NS_PER_SECOND;
    known_stacks_find(plan.known, plan.record, &lesson);
    assert_int_equal(lesson.id, plan.stack->id);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scrambling_all_other_words_changes_nothing),
        cmocka_unit_test(changing_any_bit_of_the_shape_is_noticed),
        cmocka_unit_test(first_frame_pointer_counts_only_where_it_was_used),
        cmocka_unit_test(another_seed_is_another_stack),
        cmocka_unit_test(recognised_stack_is_always_the_one_that_unwinding_gives),
        cmocka_unit_test(stack_is_taught_again_only_if_the_lesson_had_time_to_arrive),
    };

    return cmocka_run_group_tests(tests, own_code_set_up, own_code_tear_down);
}
