/* Writes on a thread of its own, so that a full pipe or a slow disk never holds up tracing. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct parcel {
    GBytes *text;
    char name[64]; /* for a file: its name and its owner */
    uid_t owner;
};

/* Runs on the spool's thread. Returns false if the parcel was not written. */
typedef bool spool_writer(void *context, const struct parcel *parcel);

struct spool;

/* Takes `context`. `free_context` may be NULL. */
struct spool *spool_new(spool_writer *writer, void *context, GDestroyNotify free_context);

/* Waits a few seconds for what is queued, and then abandons a writer that is stuck. */
void spool_free(struct spool *spool);

/* Takes the parcel's text. Drops it if too much is waiting. */
void spool_add(struct spool *spool, struct parcel parcel);

/* The parcels that were dropped or could not be written. Takes NULL. */
uint64_t spool_losses(const struct spool *spool);

/* Returns 0 or -errno. */
int write_whole(int fd, GBytes *text);
