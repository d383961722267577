/* The size of an OpenCL image: its pixels, without the driver's padding or further mip levels. */
#pragma once

#include "api/api.h"

/* cl_image_format */
struct opencl_image_format {
    uint32_t channel_order;
    uint32_t channel_type;
};

/* cl_image_desc */
struct opencl_image_description {
    uint32_t type;
    uint64_t width, height, depth, array_size;
    uint64_t row_pitch, slice_pitch;
    uint32_t mip_levels, samples;
    uint64_t buffer;
};

/* peeks[0] is the format and peeks[1] the description. An image over a buffer owns no bytes. */
uint64_t opencl_image_bytes(const struct call_values *values);

/* peeks[0] is the format, and the extent starts at argument 4. */
uint64_t opencl_image_2d_bytes(const struct call_values *values);
uint64_t opencl_image_3d_bytes(const struct call_values *values);

/* The buffer or image whose memory the new image shows, or 0. */
uint64_t opencl_image_buffer(const struct call_values *values);
