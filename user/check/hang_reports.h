/* Words and stacks for a deadlock or a hang. */
#pragma once

#include "check/check.h"
#include "check/wait_graph.h"

enum stuck_kind { STUCK_ON_LOCK, STUCK_IN_GPU_CALL, STUCK_IN_EXIT };

void report_deadlock(struct finding *finding, const struct wait_graph *graph, const struct waiting *root);

/* The message is left for the length of the hang to be added. */
void report_hang(struct finding *finding, const struct process *process, const struct wait_graph *graph,
                 const struct waiting *stuck, enum stuck_kind kind);
