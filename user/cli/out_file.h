/* An output file. It is opened before the command starts, so that a bad path stops the run, and is
 * emptied only once there is something to write. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "trace/launch.h"

/* What %p and %q{VAR} stand for, and who owns the files. */
struct path_context {
    pid_t pid;
    char **environment;
    const struct identity *owner;
    bool is_untrusted; /* the environment is the target's, and may not choose the folder */
};

struct out_file {
    FILE *file; /* NULL if it is not open */
    char *path;
    bool is_regular, was_created, has_begun, has_failed;
};

/* `pattern` may be "-", for standard output. Complains and returns false on failure. */
bool out_file_open(struct out_file *out, const char *pattern, const struct path_context *context);
void out_file_use_stream(struct out_file *out, FILE *stream, const char *name);

/* The stream, for adding to. */
FILE *out_file_append(struct out_file *out);

/* The stream, emptied if it is a regular file. */
FILE *out_file_restart(struct out_file *out);

/* Complains, once, and returns false if anything could not be written. */
bool out_file_flush(struct out_file *out);

/* Empties and removes a regular file. It stays open. */
void out_file_discard(struct out_file *out);

/* Whether writing to one would spoil the other. */
bool out_file_is(const struct out_file *out, const struct stat *other);

/* Removes a file that we made and never wrote. */
void out_file_close(struct out_file *out);
