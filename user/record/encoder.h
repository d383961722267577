/* Turns events into entries, and defines the modules, places, stacks and calls that they refer to. */
#pragma once

#include "record/format.h"

struct encoder {
    const struct catalog *catalog;
    /* The caller takes these away. Definitions must be stored before the events. */
    GString *definitions, *events;
    uint64_t last_time;              /* 0 at the start of `events` */
    uint32_t modules, stacks, calls; /* how many are defined */
    GArray *place_numbers;           /* by the place's id; 0 if it is not defined */
    GArray *places;                  /* of struct defined_place, in the order of their numbers */
    guint named;                     /* the places before this have had their names stored */
    uint32_t call_numbers[API_COUNT * CALLS_PER_API];
};

void encoder_init(struct encoder *encoder, const struct catalog *catalog);
void encoder_clear(struct encoder *encoder);

/* `entry` is the struct that goes with `type`. */
void encoder_define(struct encoder *encoder, enum entry_type type, const void *entry);
uint32_t encoder_define_place(struct encoder *encoder, const struct place *place);
void encoder_add_event(struct encoder *encoder, const struct event *event);

/* Looks up the names of the next place, and defines them unless that has been done.
 * False if there is no next place. */
bool encoder_name_next_place(struct encoder *encoder);
