/* Threads that close probe links. The kernel lets each close wait for a grace period. */
#pragma once

#include <stdbool.h>

void closer_add(int fd);

/* Closing a classic link holds the lock that placing one needs, so it waits for a quiet moment. */
void closer_hold_off(void);

/* Ends that wait. */
void closer_hurry(void);

/* Returns when every link that was added is closed. */
void closer_drain(void);
