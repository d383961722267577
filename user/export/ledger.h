/* Which findings of one process have been counted. A leak is seen as it grows, at each judgement and
 * again at the end, each time as a new `struct finding`, and must count once. */
#pragma once

#include "check/finding.h"

struct ledger {
    GHashTable *entries; /* NULL until there is a finding */
    unsigned round;
};

void ledger_clear(struct ledger *ledger);

/* Findings that are entered in one round are distinct, even if they look alike. */
void ledger_begin_round(struct ledger *ledger);

/* How long the finding has been in every judgement. The times are those of the last two. */
uint64_t ledger_stood_for(struct ledger *ledger, const struct finding *finding, uint64_t judged_before,
                          uint64_t judged_at);

/* True if no earlier round had this finding. */
bool ledger_enter(struct ledger *ledger, const struct finding *finding);
