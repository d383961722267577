/* How the heap's growth around each period divides among the sites that keep their blocks. */
#pragma once

#include "model/flows.h"

struct share {
    double fractions[FLOW_PERIODS];
};

/* From a `struct host_site` to its `struct share`. A period's fractions add up to 1, or are all 0 where
 * there is no evidence. */
GHashTable *shares_by_site(const struct flows *flows);
