/* The processes that have something in common, by their ranks and hosts. */
#pragma once

#include "output/json.h"

struct roster {
    int64_t processes;
    GHashTable *ranks, *hosts; /* sets of JSON strings */
};

void roster_init(struct roster *roster);
void roster_clear(struct roster *roster);

/* `rank` is NULL for a process without one. Equal names must be the same object, which is borrowed. */
void roster_add(struct roster *roster, json_object *rank, json_object *host);

/* {"processes": N, "ranks": [...], "hosts": [...]} */
json_object *roster_to_json(const struct roster *roster);

/* Shorter names come first, so that 9 is before 10, and node9 before node10. */
int compare_naturally(const char *a, const char *b);

/* Of what roster_to_json() gave: "ranks 0-2, 5 on node1, node2". */
char *roster_describe(json_object *roster);
