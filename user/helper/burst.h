/* Bursts of probes on the allocator. They are paced here, so that they cost the target a fixed small
 * part of its time however hard it allocates. */
#pragma once

#include "helper/followed.h"

/* Returns 0 or -errno; -EAGAIN while the last burst is still being paid for. */
int burst_begin(struct followed *process);
void burst_end(struct followed *process);
