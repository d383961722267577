/* Measures images and arrays that are described with one runtime's own structs and constants, which
 * the tables must know without its headers. The test defines OPENCL, HIP or CUDA. */
#include <stdio.h>

#include "api/api.h"

static int failures;

#define EXPECT(api, symbol, bytes, ...) expect(&(api), #symbol, (bytes), &(struct call_values){__VA_ARGS__})

static void expect(const struct api *api, const char *symbol, uint64_t bytes,
                   const struct call_values *values)
{
    static int number;
    uint64_t measured = api_find_call(api, symbol)->measure(values);

    printf("%d: %s measures %lu of %lu bytes\n", ++number, symbol, measured, bytes);
    failures += measured != bytes;
}

#if defined(OPENCL)
#include <CL/cl.h>

static void expect_pixel(cl_channel_order order, cl_channel_type type, uint64_t bytes)
{
    cl_image_format format = {order, type};
    EXPECT(api_opencl, clCreateImage2D, bytes * 3 * 5, .args = {[4] = 3, 5, 7}, .peeks = {&format});
    EXPECT(api_opencl, clCreateImage3D, bytes * 3 * 5 * 7, .args = {[4] = 3, 5, 7}, .peeks = {&format});
}

static void expect_image(cl_mem_object_type type, cl_mem buffer, uint64_t bytes)
{
    cl_image_format format = {CL_R, CL_UNORM_INT8};
    cl_image_desc image = {.image_type = type,
                           .image_width = 3,
                           .image_height = 5,
                           .image_depth = 7,
                           .image_array_size = 11,
                           .buffer = buffer};
    EXPECT(api_opencl, clCreateImage, bytes, .peeks = {&format, &image});
    EXPECT(api_opencl, clCreateImageWithProperties, bytes, .peeks = {&format, &image});
}

static void measure(void)
{
    static const cl_channel_order orders[][9] = {
        [1] = {CL_R, CL_A, CL_INTENSITY, CL_LUMINANCE, CL_DEPTH},
        [2] = {CL_RG, CL_RA, CL_Rx},
        [3] = {CL_RGB, CL_RGx, CL_sRGB},
        [4] = {CL_RGBA, CL_BGRA, CL_ARGB, CL_ABGR, CL_RGBx, CL_sRGBx, CL_sRGBA, CL_sBGRA},
    };
    static const cl_channel_type types[][6] = {
        [1] = {CL_SNORM_INT8, CL_UNORM_INT8, CL_SIGNED_INT8, CL_UNSIGNED_INT8},
        [2] = {CL_SNORM_INT16, CL_UNORM_INT16, CL_SIGNED_INT16, CL_UNSIGNED_INT16, CL_HALF_FLOAT},
        [4] = {CL_SIGNED_INT32, CL_UNSIGNED_INT32, CL_FLOAT},
    };

    for (uint64_t bytes = 1; bytes <= 4; bytes++) {
        for (const cl_channel_order *order = orders[bytes]; *order; order++)
            expect_pixel(*order, CL_UNORM_INT8, bytes);
        for (const cl_channel_type *type = types[bytes]; *type; type++)
            expect_pixel(CL_RG, *type, 2 * bytes);
    }
    expect_pixel(CL_RGB, CL_UNORM_SHORT_565, 2);
    expect_pixel(CL_RGB, CL_UNORM_SHORT_555, 2);
    expect_pixel(CL_RGB, CL_UNORM_INT_101010, 4);
    expect_pixel(CL_RGBA, CL_UNORM_INT_101010_2, 4);

    expect_image(CL_MEM_OBJECT_IMAGE1D, NULL, 3);
    expect_image(CL_MEM_OBJECT_IMAGE1D_ARRAY, NULL, 33);
    expect_image(CL_MEM_OBJECT_IMAGE2D, NULL, 15);
    expect_image(CL_MEM_OBJECT_IMAGE2D_ARRAY, NULL, 165);
    expect_image(CL_MEM_OBJECT_IMAGE3D, NULL, 105);
    expect_image(CL_MEM_OBJECT_IMAGE2D, (cl_mem)&failures, 0);
    expect_image(CL_MEM_OBJECT_IMAGE1D_BUFFER, (cl_mem)&failures, 0);
}
#elif defined(HIP)
#include <hip/hip_runtime_api.h>

static void expect_element(hipArray_Format format, uint64_t bytes)
{
    HIP_ARRAY_DESCRIPTOR flat = {.Width = 3, .Height = 5, .Format = format, .NumChannels = 2};
    HIP_ARRAY3D_DESCRIPTOR deep = {.Width = 3, .Height = 5, .Depth = 7, .Format = format, .NumChannels = 2};
    EXPECT(api_hip, hipArrayCreate, bytes * 30, .peeks = {&flat});
    EXPECT(api_hip, hipArray3DCreate, bytes * 210, .peeks = {&deep});
    EXPECT(api_hip, hipMipmappedArrayCreate, bytes * 210, .peeks = {&deep});
}

static void measure(void)
{
    hipChannelFormatDesc channels = {.x = 8, .y = 16, .z = 32, .w = 8, .f = hipChannelFormatKindFloat};

    expect_element(HIP_AD_FORMAT_UNSIGNED_INT8, 1);
    expect_element(HIP_AD_FORMAT_SIGNED_INT16, 2);
    expect_element(HIP_AD_FORMAT_HALF, 2);
    expect_element(HIP_AD_FORMAT_FLOAT, 4);
    EXPECT(api_hip, hipMallocArray, 120, .args = {[3] = 3, 5}, .peeks = {&channels});
    EXPECT(api_hip, hipMalloc3DArray, 840, .args = {[7] = 3, 5, 7}, .peeks = {&channels});
    EXPECT(api_hip, hipMallocMipmappedArray, 840, .args = {[7] = 3, 5, 7}, .peeks = {&channels});
    EXPECT(api_hip, hipMalloc3D, 105, .args = {[7] = 3, 5, 7});
}
#elif defined(CUDA)
#include <cuda.h>

static void expect_element(CUarray_format format, uint64_t bytes)
{
    CUDA_ARRAY_DESCRIPTOR flat = {.Width = 3, .Height = 5, .Format = format, .NumChannels = 2};
    CUDA_ARRAY3D_DESCRIPTOR deep = {.Width = 3, .Height = 5, .Depth = 7, .Format = format, .NumChannels = 2};
    EXPECT(api_cuda, cuArrayCreate_v2, bytes * 30, .peeks = {&flat});
    EXPECT(api_cuda, cuArray3DCreate_v2, bytes * 210, .peeks = {&deep});
    EXPECT(api_cuda, cuMipmappedArrayCreate, bytes * 210, .peeks = {&deep});
    deep.Flags = CUDA_ARRAY3D_SPARSE;
    EXPECT(api_cuda, cuArray3DCreate_v2, 0, .peeks = {&deep});
    deep.Flags = CUDA_ARRAY3D_DEFERRED_MAPPING;
    EXPECT(api_cuda, cuArray3DCreate_v2, 0, .peeks = {&deep});
}

static void measure(void)
{
    expect_element(CU_AD_FORMAT_UNSIGNED_INT8, 1);
    expect_element(CU_AD_FORMAT_UNSIGNED_INT16, 2);
    expect_element(CU_AD_FORMAT_UNSIGNED_INT32, 4);
    expect_element(CU_AD_FORMAT_SIGNED_INT8, 1);
    expect_element(CU_AD_FORMAT_SIGNED_INT16, 2);
    expect_element(CU_AD_FORMAT_SIGNED_INT32, 4);
    expect_element(CU_AD_FORMAT_HALF, 2);
    expect_element(CU_AD_FORMAT_FLOAT, 4);
}
#endif

int main(void)
{
    measure();
    return failures != 0;
}
