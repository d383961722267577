/* Looks at the traced threads now and then, without stopping them, and sends EVENT_THREADS. */
#pragma once

#include "trace/tracer.h"

struct looker *looker_new(struct tracer *tracer);
void looker_free(struct looker *looker);

uint64_t looker_next_time(const struct looker *looker);
void looker_look(struct looker *looker);

/* Looks often enough, in a fraction of a second, to confirm a deadlock, and takes every stack. */
void looker_look_closely(struct looker *looker);
