/* Frees between bursts are not seen, but they leave their mark. So some of the blocks that outlive a
 * burst are read at its end, and again before the next. */
#pragma once

#include <glib.h>

#include "model/event.h"

struct witnesses {
    GHashTable *survivors; /* of the open burst: from an address to its chunk's size */
    GArray *chosen;
};

void witnesses_init(struct witnesses *witnesses);
void witnesses_clear(struct witnesses *witnesses);

/* `chunk` is 0 unless the block is glibc's. */
void witnesses_note_made(struct witnesses *witnesses, uint64_t address, uint64_t chunk);
void witnesses_note_freed(struct witnesses *witnesses, uint64_t address);

/* At the end of a burst. */
void witnesses_choose(struct witnesses *witnesses, pid_t pid);

/* Dismisses one witness. Returns false when none is left. */
bool witnesses_examine_next(struct witnesses *witnesses, pid_t pid, struct heap_event *verdict);
