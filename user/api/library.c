#include "api/library.h"

#include <string.h>

#include "base/util.h"

#define MAX_MARKERS 8

/* A sanitizer or a wrapper may define pthread_create too, but none of these. */
static const char *const glibc_markers[] = {"gnu_get_libc_version", "__pthread_get_minstack",
                                            "__libc_setup_tls"};
static const char *const driver_markers[] = {"clIcdGetPlatformIDsKHR"};
static const char *const allocator_markers[] = {"tc_malloc", "mallctl"};
static const char *const loader_markers[] = {"_rtld_global"};
static const char *const plumbing_markers[] = {"__gxx_personality_v0", "_Unwind_RaiseException", "cudaMalloc",
                                               "__interceptor_pthread_create"};

static bool exports_any(const struct elf_image *image, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (elf_image_exports(image, names[i]))
            return true;
    return false;
}

static bool exports_all(const struct elf_image *image, const char *const *names)
{
    while (*names && elf_image_exports(image, *names))
        names++;
    return !*names;
}

struct static_markers {
    unsigned found[GPU_API_COUNT];
    bool has_glibc, has_allocator;
};

static void find_static_marker(const char *name, const Elf64_Sym *symbol, void *context)
{
    struct static_markers *markers = context;

    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(glibc_markers); i++)
        markers->has_glibc |= !strcmp(name, glibc_markers[i]);
    for (size_t i = 0; i < ARRAY_SIZE(allocator_markers); i++)
        markers->has_allocator |= !strcmp(name, allocator_markers[i]);
    for (enum api_id id = 0; id < GPU_API_COUNT; id++)
        for (size_t i = 0; i < MAX_MARKERS && api_get(id)->markers[i]; i++)
            markers->found[id] |= (unsigned)!strcmp(name, api_get(id)->markers[i]) << i;
}

static unsigned program_roles(const struct elf_image *image)
{
    struct static_markers markers = {0};
    unsigned roles = ROLE_PROGRAM;

    elf_image_visit_symtab(image, find_static_marker, &markers);
    for (enum api_id id = 0; id < GPU_API_COUNT; id++)
        if (!api_get(id)->markers[__builtin_popcount(markers.found[id])])
            roles |= 1u << id;
    if (markers.has_glibc || markers.has_allocator)
        roles |= ROLE_ALLOCATOR;
    return markers.has_glibc ? roles | ROLE_LIBC : roles;
}

unsigned library_roles(const struct elf_image *image, bool is_program)
{
    unsigned roles = is_program ? program_roles(image) : 0;

    for (enum api_id id = 0; id < GPU_API_COUNT; id++)
        if (exports_all(image, api_get(id)->markers))
            roles |= 1u << id;
    if (exports_any(image, loader_markers, ARRAY_SIZE(loader_markers)))
        return ROLE_LOADER | ROLE_PLUMBING;
    if (is_program)
        return roles;
    if (exports_any(image, glibc_markers, ARRAY_SIZE(glibc_markers)))
        return ROLE_LIBC | ROLE_PLUMBING | (elf_image_exports(image, "malloc") ? ROLE_ALLOCATOR : 0);
    if (!roles && exports_any(image, allocator_markers, ARRAY_SIZE(allocator_markers)) &&
        elf_image_exports(image, "malloc"))
        return ROLE_ALLOCATOR | ROLE_PLUMBING;

    /* Every driver exports the function look-up. A loader does too, but has no platforms of its own. */
    if (exports_any(image, driver_markers, ARRAY_SIZE(driver_markers)) ||
        (!(roles & 1u << API_OPENCL) && elf_image_exports(image, "clGetExtensionFunctionAddress")))
        return roles | ROLE_OPENCL_DRIVER;

    /* Many a library exports a static libstdc++ by accident, so the file's own name counts too. */
    char name[64];
    if (!roles && exports_any(image, plumbing_markers, ARRAY_SIZE(plumbing_markers)) &&
        elf_image_string(image, elf_image_dynamic(image, DT_SONAME), name, sizeof(name)) &&
        (strstr(name, "c++") || strstr(name, "gcc_s") || strstr(name, "cudart") || strstr(name, "san.")))
        return ROLE_PLUMBING;
    return roles;
}
