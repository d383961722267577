/* A test program is a set of scenarios, and runs the one that its first argument names. */
#pragma once

#include "common.h"

struct scenario {
    const char *name;
    void (*run)(void);
    const struct scenario *next;
};

static const struct scenario *scenarios;
static char **arguments; /* those after the scenario's name */

#define SCENARIO(name)                                                                                       \
    SITE static void name(void);                                                                             \
    __attribute__((constructor)) static void add_##name(void)                                                \
    {                                                                                                        \
        static struct scenario entry = {#name, name, NULL};                                                  \
        entry.next = scenarios;                                                                              \
        scenarios = &entry;                                                                                  \
    }                                                                                                        \
    static void name(void)

int main(int argc, char **argv)
{
    for (const struct scenario *s = scenarios; s && argc > 1; s = s->next) {
        if (strcmp(s->name, argv[1]) == 0) {
            arguments = argv + 2;
            s->run();
            return 0;
        }
    }
    fprintf(stderr, "usage: %s SCENARIO [ARGUMENT...], where SCENARIO is one of:\n", argv[0]);
    for (const struct scenario *s = scenarios; s; s = s->next)
        fprintf(stderr, "  %s\n", s->name);
    return 2;
}
