#include "api/api.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

const struct api *api_get(enum api_id id)
{
    static const struct api *const apis[API_COUNT] = {
        [API_OPENCL] = &api_opencl, [API_HSA] = &api_hsa,   [API_HIP] = &api_hip,
        [API_CUDA] = &api_cuda,     [API_LIBC] = &api_libc, [API_HEAP] = &api_heap,
    };
    return apis[id];
}

static const struct call *find_prefix(const struct api *api, const char *symbol, size_t length)
{
    for (size_t i = 0; i < api->call_count; i++) {
        const char *name = api->calls[i].symbol;
        if (!strncmp(name, symbol, length) && !name[length])
            return &api->calls[i];
    }
    return NULL;
}

static size_t without_stream_suffix(const char *symbol, size_t length)
{
    static const char *const suffixes[] = {"_ptsz", "_ptds", "_spt"};

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        size_t suffix = strlen(suffixes[i]);
        if (length > suffix && !strncmp(symbol + length - suffix, suffixes[i], suffix))
            return length - suffix;
    }
    return length;
}

static size_t without_version_suffix(const char *symbol, size_t length)
{
    size_t end = length;

    while (end > 2 && isdigit((unsigned char)symbol[end - 1]))
        end--;
    return end < length && !strncmp(symbol + end - 2, "_v", 2) ? end - 2 : length;
}

const struct call *api_find_call(const struct api *api, const char *symbol)
{
    size_t whole = strlen(symbol);
    const struct call *call = find_prefix(api, symbol, whole);

    if (call || !api->has_variants)
        return call;
    size_t versioned = without_stream_suffix(symbol, whole);
    if (versioned < whole && (call = find_prefix(api, symbol, versioned)))
        return call;
    size_t stem = without_version_suffix(symbol, versioned);
    return stem < versioned ? find_prefix(api, symbol, stem) : NULL;
}

const struct status_name *api_find_status(const struct api *api, int code)
{
    for (size_t i = 0; i < api->status_count; i++)
        if (api->statuses[i].code == code)
            return &api->statuses[i];
    return NULL;
}

bool call_needs_return(const struct call *call)
{
    return call->action == CALL_CREATES || call->action == CALL_ACQUIRES || call->action == CALL_STARTS ||
           (call->action == CALL_ALLOCATES && !(call->flags & CALL_MAY_THROW));
}
