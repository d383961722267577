/* A parsed suppression, for the files of gate/. */
#pragma once

#include "gate/suppressions.h"

struct condition {
    const char *field; /* of the finding, or of a frame */
    bool is_of_frame;
    char *glob;
};

struct rule {
    char *place;
    char *kind; /* a glob */
    GArray *conditions;
    bool was_used;
};

struct suppressions {
    GPtrArray *rules;
};
