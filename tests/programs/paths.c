/* Creates buffers along many call paths that are hard to tell apart: the same depth and the same stack
 * pointer by different callers, frames of changing size, and stale return addresses in unused memory. */
// build: -lOpenCL
#include <alloca.h>

#include "opencl.h"
#include "scenario.h"

enum { DEPTH = 4, TURNS = 4, PATHS = 256 };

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

/* Rounds of every path, with a checkpoint after each group of them. */
SCENARIO(every_path)
{
    open_queue();
    REPEAT(6) {
        for (volatile unsigned step = 0; step < 4 * PATHS; step = step + 1)
            walk(step * 37 % PATHS, DEPTH);
        checkpoint("round");
    }
}

/* Sixteen paths with one shape, below a frame that makes every copy of the stack larger than 2 KiB. */
SITE static void walk_left_and_right(unsigned steps)
{
    volatile char ballast[2 * KIB];
    ballast[0] = 0;
    for (volatile unsigned step = 0; step < steps; step = step + 1)
        walk((step * 37 + ballast[0]) & 0x55, DEPTH);
}

/* Both rounds start from one call site, so that they have the same stacks. */
SCENARIO(short_round_then_long)
{
    open_queue();
    REPEAT(2) {
        walk_left_and_right(strtoul(arguments[lap], NULL, 10));
        checkpoint(lap ? "second round" : "first round");
    }
}
