/* Reads the owner from a glibc lock. Each function sets `owner` or `owner_gone`, or leaves both. */
#pragma once

#include "trace/waits.h"

void locks_read_mutex(struct wait_context *context, struct thread_look *look);

/* Also moves `address` from the futex word to the start of the lock. */
void locks_read_rwlock(struct wait_context *context, struct thread_look *look);

/* Makes it a WAIT_STDIO, if the memory is a stream's lock. */
void locks_read_stream(struct wait_context *context, struct thread_look *look);
