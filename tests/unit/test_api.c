#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "api/api.h"
#include "api/cuda_array.h"
#include "api/opencl_image.h"
#include "base/util.h"

enum { RGBA = 0x10B5, FLOAT = 0x10DE, IMAGE_2D = 0x10F1, IMAGE_3D = 0x10F2, ARRAY_FLOAT = 0x20 };

static const struct opencl_image_format rgba_float = {RGBA, FLOAT};

#define EXPECT(condition, name)                                                                              \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            fail_msg("%s breaks %s", (name), #condition);                                                    \
    } while (0)

static const char *row_name(const struct api *api, const char *symbol)
{
    const struct call *call = api_find_call(api, symbol);
    return call ? call->symbol : "no row";
}

static void variants_take_their_stems_row(void **state UNUSED)
{
    assert_string_equal(row_name(&api_cuda, "cuMemAlloc_v2"), "cuMemAlloc");
    assert_string_equal(row_name(&api_cuda, "cuCtxCreate_v12"), "cuCtxCreate");
    assert_string_equal(row_name(&api_cuda, "cuMemAllocAsync_ptsz"), "cuMemAllocAsync");
    assert_string_equal(row_name(&api_cuda, "cuMemFree_v2_ptds"), "cuMemFree");
    assert_string_equal(row_name(&api_hip, "hipStreamEndCapture_spt"), "hipStreamEndCapture");
}

static void look_alikes_take_no_row(void **state UNUSED)
{
    static const char *const symbols[] = {
        "", "_v2", "_ptsz", "cuMem", "cuMemAlloc_v", "cuMemAlloc2", "cuMemAlloc_v2x", "cuGraphDestroyNode",
    };

    for (size_t i = 0; i < ARRAY_SIZE(symbols); i++)
        assert_string_equal(row_name(&api_cuda, symbols[i]), "no row");
    assert_string_equal(row_name(&api_opencl, "clCreateBuffer_v2"), "no row");
}

static uint64_t image_bytes(const struct opencl_image_format *format,
                            const struct opencl_image_description *image)
{
    return opencl_image_bytes(&(struct call_values){.peeks = {format, image}});
}

static void an_image_ignores_the_dimensions_that_it_lacks(void **state UNUSED)
{
    struct opencl_image_description image = {IMAGE_2D, .width = 64, .height = 32, .depth = 9,
                                             .array_size = 9};

    assert_int_equal(image_bytes(&rgba_float, &image), 64 * 32 * 16);
}

static void an_image_over_a_buffer_owns_no_bytes(void **state UNUSED)
{
    struct opencl_image_description image = {IMAGE_2D, .width = 64, .height = 32, .buffer = 0x1000};

    assert_int_equal(image_bytes(&rgba_float, &image), 0);
}

static void an_absurd_image_has_no_size(void **state UNUSED)
{
    struct opencl_image_description huge = {IMAGE_3D, .width = UINT32_MAX, .height = UINT32_MAX, .depth = 3};
    struct opencl_image_description image = {IMAGE_2D, .width = 64, .height = 32};

    assert_int_equal(image_bytes(&rgba_float, &huge), 0);
    assert_int_equal(image_bytes(&(struct opencl_image_format){RGBA, 1}, &image), 0);
    assert_int_equal(image_bytes(&(struct opencl_image_format){1, FLOAT}, &image), 0);
    assert_int_equal(image_bytes(NULL, &image), 0);
    assert_int_equal(image_bytes(&rgba_float, NULL), 0);
}

static void an_array_without_height_is_one_row(void **state UNUSED)
{
    struct cuda_array_3d array = {.width = 100, .format = ARRAY_FLOAT, .channels = 2};

    assert_int_equal(cuda_array_3d_bytes(&(struct call_values){.peeks = {&array}}), 800);
}

static void for_each_row(void (*check)(const struct api *api, const struct call *call))
{
    for (enum api_id id = 0; id < GPU_API_COUNT; id++)
        for (size_t i = 0; i < api_get(id)->call_count; i++)
            check(api_get(id), &api_get(id)->calls[i]);
}

static void check_measure(const struct api *api UNUSED, const struct call *call)
{
    struct call_values unreadable = {0};

    memset(unreadable.args, 1, sizeof(unreadable.args));
    if (call->measure)
        EXPECT(call->measure(&unreadable) == 0, call->symbol);
}

static void an_unreadable_descriptor_gives_no_size(void **state UNUSED)
{
    for_each_row(check_measure);
}

static void check_reference(const struct api *api, const struct call *call, const struct operand *operand)
{
    EXPECT((operand->kind == OPERAND_NONE) == (operand->type == 0), call->symbol);
    EXPECT(operand->type < api->type_count && operand->arg <= CALL_MAX_ARGS, call->symbol);
}

static void check_form(const struct api *api, const struct call *call)
{
    bool names_context = call->flags & (CALL_SELECTS_CONTEXT | CALL_PUSHES_CONTEXT) ||
                         (call->action == CALL_RESETS && api->id == API_CUDA);
    bool has_handle = names_context || (call->action >= CALL_CREATES && call->action <= CALL_RELEASES);

    EXPECT(has_handle == (call->type != 0) && call->type < api->type_count, call->symbol);
    EXPECT(has_handle == (call->handle.kind != OPERAND_NONE), call->symbol);
    EXPECT(call->handle.arg <= CALL_MAX_ARGS && call->status.arg <= CALL_MAX_ARGS, call->symbol);
    EXPECT(!call->list.kind || !call->peeks[0].arg, call->symbol);
    EXPECT(!call->bytes.kind || !call->measure, call->symbol);
    EXPECT(!call->times.kind || call->bytes.kind, call->symbol);
    if (call->flags & (CALL_SETS_CALLBACK | CALL_COMPLETES_EVENT))
        EXPECT(call->uses[0].kind, call->symbol);
    check_reference(api, call, &call->parent);
    check_reference(api, call, &call->list);
    for (size_t i = 0; i < CALL_MAX_USES; i++)
        check_reference(api, call, &call->uses[i]);
    for (size_t i = 0; i < CALL_MAX_PEEKS; i++)
        EXPECT(call->peeks[i].bytes <= CALL_PEEK_BYTES, call->symbol);
}

static void rows_keep_to_the_format(void **state UNUSED)
{
    for_each_row(check_form);
}

static void check_reachable(const struct api *api, const struct call *call)
{
    const struct call *first = api_find_call(api, call->symbol);

    EXPECT(call == first || call == first + 1, call->symbol);
}

static void a_symbol_has_at_most_two_rows_side_by_side(void **state UNUSED)
{
    for_each_row(check_reachable);
}

static bool is_created(const struct api *api, size_t type)
{
    for (size_t i = 0; i < api->call_count; i++)
        if (api->calls[i].type == type && call_needs_return(&api->calls[i]))
            return true;
    return false;
}

static void check_type(const struct api *api, size_t index)
{
    const struct handle_type *type = &api->types[index];
    const struct call *releaser = api_find_call(api, type->releaser);

    EXPECT(type->noun && type->plural && is_created(api, index), type->name);
    EXPECT(releaser && releaser->action == CALL_RELEASES &&
               (releaser->type == index || releaser->type == type->freed_as),
           type->name);
    for (size_t other = 1; other < index; other++)
        EXPECT(strcmp(api->types[other].name, type->name) != 0, type->name);
}

static void each_type_has_its_own_name_a_creator_and_a_releaser(void **state UNUSED)
{
    for (enum api_id id = 0; id < GPU_API_COUNT; id++)
        for (size_t type = 1; type < api_get(id)->type_count; type++)
            check_type(api_get(id), type);
}

static unsigned flags_of_result(const struct api *api, const char *creator)
{
    return api->types[api_find_call(api, creator)->type].flags;
}

static void a_cuda_context_frees_plain_memory_but_not_pool_or_virtual_memory(void **state UNUSED)
{
    assert_true(flags_of_result(&api_cuda, "cuCtxCreate_v2") & TYPE_IS_CONTEXT);
    assert_true(flags_of_result(&api_cuda, "cuMemAlloc_v2") & TYPE_IN_CONTEXT);
    assert_false(flags_of_result(&api_cuda, "cuMemAllocAsync") & TYPE_IN_CONTEXT);
    assert_false(flags_of_result(&api_cuda, "cuMemCreate") & TYPE_IN_CONTEXT);
}

static void a_hip_context_frees_nothing(void **state UNUSED)
{
    assert_false(flags_of_result(&api_hip, "hipCtxCreate") & TYPE_IS_CONTEXT);
    assert_false(flags_of_result(&api_hip, "hipDevicePrimaryCtxRetain") & TYPE_IS_CONTEXT);
}

static void creators_that_can_repeat_a_live_value_are_counted(void **state UNUSED)
{
    assert_int_equal(api_find_call(&api_hsa, "hsa_queue_create")->action, CALL_ACQUIRES);
    assert_int_equal(api_find_call(&api_hip, "hipCtxCreate")->action, CALL_ACQUIRES);
    assert_int_equal(api_find_call(&api_cuda, "cuIpcOpenMemHandle_v2")->action, CALL_ACQUIRES);
}

static void statuses_tell_lack_of_memory_from_teardown(void **state UNUSED)
{
    assert_true(api_find_status(&api_opencl, -4)->out_of_memory);
    assert_true(api_find_status(&api_hsa, 0x1008)->out_of_memory);
    assert_true(api_find_status(&api_hip, 2)->out_of_memory);
    assert_true(api_find_status(&api_cuda, 2)->out_of_memory);
    assert_true(api_find_status(&api_hip, 4)->after_teardown);
    assert_true(api_find_status(&api_cuda, 4)->after_teardown);
    assert_false(api_find_status(&api_cuda, 3)->after_teardown);
    assert_null(api_find_status(&api_opencl, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variants_take_their_stems_row),
        cmocka_unit_test(look_alikes_take_no_row),
        cmocka_unit_test(an_image_ignores_the_dimensions_that_it_lacks),
        cmocka_unit_test(an_image_over_a_buffer_owns_no_bytes),
        cmocka_unit_test(an_absurd_image_has_no_size),
        cmocka_unit_test(an_array_without_height_is_one_row),
        cmocka_unit_test(an_unreadable_descriptor_gives_no_size),
        cmocka_unit_test(rows_keep_to_the_format),
        cmocka_unit_test(a_symbol_has_at_most_two_rows_side_by_side),
        cmocka_unit_test(each_type_has_its_own_name_a_creator_and_a_releaser),
        cmocka_unit_test(a_cuda_context_frees_plain_memory_but_not_pool_or_virtual_memory),
        cmocka_unit_test(a_hip_context_frees_nothing),
        cmocka_unit_test(creators_that_can_repeat_a_live_value_are_counted),
        cmocka_unit_test(statuses_tell_lack_of_memory_from_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
