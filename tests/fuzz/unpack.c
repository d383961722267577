/* Copies the entries of the recording on standard input to standard output, without their chunks. */
#include "record/chunks.h"

int main(void)
{
    struct chunks chunks;
    g_autofree char *error = chunks_open(&chunks, stdin);
    enum chunk_result result = CHUNK_DAMAGED;

    while (!error && (result = chunks_read(&chunks)) == CHUNK_READ)
        fwrite(chunks.entries->data, 1, chunks.entries->len, stdout);
    chunks_close(&chunks);
    if (result != CHUNK_MISSING)
        fprintf(stderr, "unpack: the input %s\n", error ?: "is damaged");
    return result != CHUNK_MISSING || fflush(stdout);
}
