/* Turns the ring's records into events. */
#pragma once

#include "trace/tracer.h"

/* A ring_visitor. */
void decode_record(const void *record, size_t size, void *tracer);

/* Each fills in the rest of `event`, and feeds it. */
void decode_entry(struct tracer *tracer, struct event *event, const struct entry_record *record);
void decode_return(struct tracer *tracer, struct event *event, const struct return_record *record);
void decode_array(struct tracer *tracer, const struct array_record *record);
