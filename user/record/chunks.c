#include "record/chunks.h"

#include <errno.h>
#include <string.h>

static uint32_t load_le32(const uint8_t *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

char *chunks_open(struct chunks *chunks, FILE *file)
{
    uint8_t header[RECORDING_HEADER_BYTES];

    *chunks = (struct chunks){
        .file = file,
        .unpacker = ZSTD_createDCtx(),
        .packed = g_byte_array_new(),
        .entries = g_byte_array_new(),
        .end = sizeof(header),
    };
    size_t size = fread(header, 1, sizeof(header), file);
    if (ferror(file) || !chunks->unpacker)
        return g_strdup_printf("cannot be read: %s. Check the path", g_strerror(errno));
    if (!size)
        return g_strdup("is empty. Record again, and check that the disk has room");
    if (memcmp(header, RECORDING_MAGIC, MIN(size, RECORDING_MAGIC_BYTES)) != 0)
        return g_strdup("is neither a gputrace recording nor a JSON report. Give a file from --record or "
                        "--json, unpacked and copied in binary mode");
    if (size < sizeof(header))
        return g_strdup("is cut short within its header. Copy it again, or record again");
    uint32_t version = load_le32(header + RECORDING_MAGIC_BYTES);
    if (!version)
        return g_strdup("has a damaged header. Copy it again, or record again");
    if (version > RECORDING_VERSION)
        return g_strdup_printf("is a recording of version %u, and this gputrace reads up to version %d. Use "
                               "a newer gputrace",
                               version, RECORDING_VERSION);
    return NULL;
}

void chunks_close(struct chunks *chunks)
{
    ZSTD_freeDCtx(chunks->unpacker);
    g_byte_array_unref(chunks->packed);
    g_byte_array_unref(chunks->entries);
}

static enum chunk_result unpack(struct chunks *chunks)
{
    const GByteArray *packed = chunks->packed;
    unsigned long long size = ZSTD_getFrameContentSize(packed->data, packed->len);

    if (size == ZSTD_CONTENTSIZE_ERROR || size == ZSTD_CONTENTSIZE_UNKNOWN || !size)
        return CHUNK_DAMAGED;
    if (size > CHUNK_MAX_BYTES)
        return CHUNK_TOO_LARGE;
    g_byte_array_set_size(chunks->entries, (guint)size);
    size_t unpacked =
        ZSTD_decompressDCtx(chunks->unpacker, chunks->entries->data, size, packed->data, packed->len);
    return unpacked == size ? CHUNK_READ : CHUNK_DAMAGED;
}

enum chunk_result chunks_read(struct chunks *chunks)
{
    uint8_t header[CHUNK_HEADER_BYTES];

    chunks->start = chunks->end;
    if (fread(header, 1, sizeof(header), chunks->file) != sizeof(header))
        return ferror(chunks->file) ? CHUNK_UNREADABLE : CHUNK_MISSING;
    /* Without its complement, a damaged size could pass for a cut. */
    uint32_t size = load_le32(header);
    if (!size || ~size != load_le32(header + sizeof(size)))
        return CHUNK_DAMAGED;
    if (size > CHUNK_MAX_BYTES)
        return CHUNK_TOO_LARGE;
    if (fread(g_byte_array_set_size(chunks->packed, size)->data, 1, size, chunks->file) != size)
        return ferror(chunks->file) ? CHUNK_UNREADABLE : CHUNK_MISSING;
    chunks->end += sizeof(header) + size;
    return unpack(chunks);
}
