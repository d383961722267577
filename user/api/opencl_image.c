#include "api/opencl_image.h"

#include "api/extent.h"

// clang-format off
enum channel_order {
    ORDER_R = 0x10B0, ORDER_A, ORDER_RG, ORDER_RA, ORDER_RGB, ORDER_RGBA, ORDER_BGRA, ORDER_ARGB,
    ORDER_INTENSITY, ORDER_LUMINANCE, ORDER_RX, ORDER_RGX, ORDER_RGBX, ORDER_DEPTH, ORDER_DEPTH_STENCIL,
    ORDER_SRGB, ORDER_SRGBX, ORDER_SRGBA, ORDER_SBGRA, ORDER_ABGR,
};

enum channel_type {
    SNORM_INT8 = 0x10D0, SNORM_INT16, UNORM_INT8, UNORM_INT16, UNORM_SHORT_565, UNORM_SHORT_555,
    UNORM_INT_101010, SIGNED_INT8, SIGNED_INT16, SIGNED_INT32, UNSIGNED_INT8, UNSIGNED_INT16,
    UNSIGNED_INT32, HALF_FLOAT, FLOAT, UNORM_INT24, UNORM_INT_101010_2,
};

enum image_type { IMAGE_2D = 0x10F1, IMAGE_3D, IMAGE_2D_ARRAY, IMAGE_1D, IMAGE_1D_ARRAY };

static uint64_t channel_count(uint32_t order)
{
    switch (order) {
    case ORDER_R: case ORDER_A: case ORDER_INTENSITY: case ORDER_LUMINANCE: case ORDER_DEPTH:
        return 1;
    case ORDER_RG: case ORDER_RA: case ORDER_RX: case ORDER_DEPTH_STENCIL:
        return 2;
    case ORDER_RGB: case ORDER_RGX: case ORDER_SRGB:
        return 3;
    case ORDER_RGBA: case ORDER_BGRA: case ORDER_ARGB: case ORDER_ABGR:
    case ORDER_RGBX: case ORDER_SRGBX: case ORDER_SRGBA: case ORDER_SBGRA:
        return 4;
    default:
        return 0;
    }
}

static uint64_t pixel_bytes(const struct opencl_image_format *format)
{
    if (!format)
        return 0;
    uint64_t channels = channel_count(format->channel_order);

    switch (format->channel_type) {
    case SNORM_INT8: case UNORM_INT8: case SIGNED_INT8: case UNSIGNED_INT8:
        return channels;
    case SNORM_INT16: case UNORM_INT16: case SIGNED_INT16: case UNSIGNED_INT16: case HALF_FLOAT:
        return channels * 2;
    case SIGNED_INT32: case UNSIGNED_INT32: case FLOAT:
        return channels * 4;
    /* The rest pack all channels into one word. */
    case UNORM_SHORT_565: case UNORM_SHORT_555:
        return 2;
    case UNORM_INT_101010: case UNORM_INT_101010_2: case UNORM_INT24:
        return 4;
    default:
        return 0;
    }
}
// clang-format on

uint64_t opencl_image_bytes(const struct call_values *values)
{
    const struct opencl_image_description *image = values->peeks[1];
    uint64_t pixel = pixel_bytes(values->peeks[0]);

    if (!image || image->buffer)
        return 0;
    /* Programs may leave anything in the fields that their type of image does not use. */
    switch (image->type) {
    case IMAGE_1D:
        return extent_bytes(pixel, image->width, 1, 1);
    case IMAGE_1D_ARRAY:
        return extent_bytes(pixel, image->width, 1, image->array_size);
    case IMAGE_2D:
        return extent_bytes(pixel, image->width, image->height, 1);
    case IMAGE_2D_ARRAY:
        return extent_bytes(pixel, image->width, image->height, image->array_size);
    case IMAGE_3D:
        return extent_bytes(pixel, image->width, image->height, image->depth);
    default:
        return 0;
    }
}

uint64_t opencl_image_2d_bytes(const struct call_values *values)
{
    return extent_bytes(pixel_bytes(values->peeks[0]), values->args[4], values->args[5], 1);
}

uint64_t opencl_image_3d_bytes(const struct call_values *values)
{
    return extent_bytes(pixel_bytes(values->peeks[0]), values->args[4], values->args[5], values->args[6]);
}

uint64_t opencl_image_buffer(const struct call_values *values)
{
    const struct opencl_image_description *image = values->peeks[1];

    return image ? (uint64_t)image->buffer : 0;
}
