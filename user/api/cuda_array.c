#include "api/cuda_array.h"

#include "api/extent.h"

// clang-format off
enum array_format {
    UNSIGNED_INT8 = 0x01, UNSIGNED_INT16, UNSIGNED_INT32,
    SIGNED_INT8 = 0x08, SIGNED_INT16, SIGNED_INT32,
    HALF = 0x10, FLOAT = 0x20,
};

/* Such arrays get their memory later, from cuMemCreate. */
enum array_flag { ARRAY_SPARSE = 0x40, ARRAY_DEFERRED_MAPPING = 0x80 };

static uint64_t element_bytes(uint32_t format, uint64_t channels)
{
    switch (format) {
    case UNSIGNED_INT8: case SIGNED_INT8:
        return channels;
    case UNSIGNED_INT16: case SIGNED_INT16: case HALF:
        return channels * 2;
    case UNSIGNED_INT32: case SIGNED_INT32: case FLOAT:
        return channels * 4;
    default:
        return 0;
    }
}
// clang-format on

static uint64_t channel_bytes(const struct hip_channel_format *format)
{
    if (!format)
        return 0;
    return ((uint64_t)format->bits[0] + format->bits[1] + format->bits[2] + format->bits[3]) / 8;
}

/* A height or depth of 0 means that the array lacks that dimension. */
static uint64_t array_bytes(uint64_t element, uint64_t width, uint64_t height, uint64_t depth)
{
    return extent_bytes(element, width, height ? height : 1, depth ? depth : 1);
}

uint64_t cuda_array_2d_bytes(const struct call_values *values)
{
    const struct cuda_array_2d *array = values->peeks[0];

    if (!array)
        return 0;
    return array_bytes(element_bytes(array->format, array->channels), array->width, array->height, 0);
}

uint64_t cuda_array_3d_bytes(const struct call_values *values)
{
    const struct cuda_array_3d *array = values->peeks[0];

    if (!array || array->flags & (ARRAY_SPARSE | ARRAY_DEFERRED_MAPPING))
        return 0;
    return array_bytes(element_bytes(array->format, array->channels), array->width, array->height,
                       array->depth);
}

uint64_t hip_array_2d_bytes(const struct call_values *values)
{
    return array_bytes(channel_bytes(values->peeks[0]), values->args[3], values->args[4], 0);
}

/* A hipExtent is too large for registers, so its three words are the first on the stack. */
uint64_t hip_array_3d_bytes(const struct call_values *values)
{
    return array_bytes(channel_bytes(values->peeks[0]), values->args[7], values->args[8], values->args[9]);
}

uint64_t hip_pitched_3d_bytes(const struct call_values *values)
{
    return extent_bytes(1, values->args[7], values->args[8], values->args[9]);
}
