/* Which sites keep their blocks, and when. Who keeps them is judged over all periods, since one alone
 * is noisy. When is judged by each period, so that a site that has stopped gains no more. */
#pragma once

#include "model/flows.h"

struct gains {
    double bytes[FLOW_PERIODS]; /* what it kept, less what was freed of its older blocks */
    bool was_seen[FLOW_PERIODS];
};

/* From each `struct host_site` that keeps blocks to its `struct gains`. */
GHashTable *survivors_by_site(const struct flows *flows);
