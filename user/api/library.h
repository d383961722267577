/* Knows a library by the symbols that it defines, whatever its file is called. */
#pragma once

#include "api/api.h"
#include "base/elf_image.h"

/* Recordings store these bits: add at the end. Those below 8 are `1 << api_id`. */
enum library_role {
    ROLE_GPU_APIS = (1 << GPU_API_COUNT) - 1,
    ROLE_LIBC = 1 << API_LIBC, /* glibc's libc or libpthread, or a program that holds one */
    ROLE_ALLOCATOR = 1 << API_HEAP,
    ROLE_OPENCL_DRIVER = 1 << 8,
    ROLE_PLUMBING = 1 << 9, /* passes calls on, and is never at fault: libc, libstdc++, libcudart */
    ROLE_LOADER = 1 << 10,  /* ld.so */
    ROLE_PROGRAM = 1 << 11,
};

/* For a program, also looks at what was linked in statically. */
unsigned library_roles(const struct elf_image *image, bool is_program);
