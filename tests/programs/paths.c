/* Creates buffers along many call paths that are hard to tell apart: the same depth and the same stack
 * pointer by different callers, frames of changing size, and stale return addresses in unused memory. */
// build: -lOpenCL
#include <alloca.h>

#include "opencl.h"
#include "scenario.h"

enum { DEPTH = 4, TURNS = 4, PATHS = 256, ROUNDS = 6, LAPS = 4 };

static void walk(unsigned path, int depth);

SITE static void left(unsigned path, int depth)
{
    walk(path, depth);
}

SITE static void right(unsigned path, int depth)
{
    walk(path, depth);
}

SITE static void with_alloca(unsigned path, int depth)
{
    volatile char *room = alloca(16 + path % 3 * 16);
    room[0] = 0;
    walk(path, depth);
}

SITE static void realigned(unsigned path, int depth)
{
    volatile char room[64] __attribute__((aligned(64)));
    room[0] = 0;
    walk(path, depth + room[0]);
}

SITE static void walk(unsigned path, int depth)
{
    static void (*const turns[TURNS])(unsigned, int) = {left, right, with_alloca, realigned};
    if (depth)
        turns[path % TURNS](path / TURNS, depth - 1);
    else
        new_buffer(64);
}

/* A round of every path, with a checkpoint after it. */
SITE static void go_round(unsigned laps)
{
    for (volatile unsigned step = 0; step < laps * PATHS; step = step + 1)
        walk(step * 37 % PATHS, DEPTH);
    checkpoint("round");
}

/* One call site for all rounds, so that they have the same stacks. */
SITE static void go_rounds(unsigned laps_of_last)
{
    open_queue();
    REPEAT(ROUNDS) {
        go_round(lap == ROUNDS - 1 ? laps_of_last : LAPS);
    }
}

SCENARIO(every_path)
{
    go_rounds(LAPS);
}

SCENARIO(long_last_round)
{
    go_rounds(16 * LAPS);
}
