/* Samples each process's resident size, asks for bursts of allocator probes while its heap grows,
 * and pairs the allocator's entries and returns into events. */
#pragma once

#include "trace/tracer.h"

/* Four times a second. */
void heap_tick(struct tracer *tracer, uint64_t now);

void heap_decode_entry(struct tracer *tracer, struct traced *traced, struct event *event,
                       const struct entry_record *record);
void heap_decode_return(struct tracer *tracer, struct traced *traced, struct event *event,
                        const struct return_record *record);
void heap_decode_note(struct tracer *tracer, struct traced *traced, struct event *event,
                      const struct note_record *note);

/* --heap goes on in the new program. */
void heap_carry_over_exec(struct tracer *tracer, const struct traced *traced, struct event *event);

void heap_watch_free(struct heap_watch *watch);
