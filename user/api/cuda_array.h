/* The size of a CUDA or HIP array: its elements, without padding or further mip levels.
 * HIP copies CUDA's descriptors and format codes. */
#pragma once

#include "api/api.h"

/* CUDA_ARRAY_DESCRIPTOR and HIP_ARRAY_DESCRIPTOR */
struct cuda_array_2d {
    uint64_t width, height;
    uint32_t format, channels;
};

/* CUDA_ARRAY3D_DESCRIPTOR and HIP_ARRAY3D_DESCRIPTOR */
struct cuda_array_3d {
    uint64_t width, height, depth;
    uint32_t format, channels, flags;
};

/* hipChannelFormatDesc */
struct hip_channel_format {
    uint32_t bits[4];
    uint32_t kind;
};

uint64_t cuda_array_2d_bytes(const struct call_values *values);
uint64_t cuda_array_3d_bytes(const struct call_values *values);
uint64_t hip_array_2d_bytes(const struct call_values *values);
uint64_t hip_array_3d_bytes(const struct call_values *values);
uint64_t hip_pitched_3d_bytes(const struct call_values *values);

/* The size of a row's array, from the descriptor that argument n points to. */
// clang-format off
#define SIZE_2D(n)          .measure = cuda_array_2d_bytes, .peeks = {{(n), sizeof(struct cuda_array_2d)}}
#define SIZE_3D(n)          .measure = cuda_array_3d_bytes, .peeks = {{(n), sizeof(struct cuda_array_3d)}}
#define CHANNELS_2D(n)      .measure = hip_array_2d_bytes,  .peeks = {{(n), sizeof(struct hip_channel_format)}}
#define CHANNELS_3D(n)      .measure = hip_array_3d_bytes,  .peeks = {{(n), sizeof(struct hip_channel_format)}}
// clang-format on
