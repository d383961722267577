/* Reads the outer layer of a recording: its header, and one checked chunk after another. */
#pragma once

#include <stdio.h>
#include <zstd.h>

#include "record/format.h"

struct chunks {
    FILE *file; /* borrowed */
    ZSTD_DCtx *unpacker;
    GByteArray *packed, *entries;
    uint64_t start, end; /* where the latest chunk lies in the file */
};

enum chunk_result {
    CHUNK_READ,
    CHUNK_MISSING, /* the file ends before the chunk does */
    CHUNK_DAMAGED,
    CHUNK_TOO_LARGE,
    CHUNK_UNREADABLE, /* errno says why */
};

/* Returns NULL, or what is wrong with the header. Either way, call chunks_close(). */
char *chunks_open(struct chunks *chunks, FILE *file);
void chunks_close(struct chunks *chunks);

/* Fills `entries`. */
enum chunk_result chunks_read(struct chunks *chunks);
