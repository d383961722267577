/* Acts out a traced program as events, for tests of the model and the checks. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "check/analysis.h"

#define ACTOR_PID 100
#define ACTOR_SP 0x7ffc00001000ULL

/* Each is also the number that names its probes in call events. */
enum actor_module {
    THE_PROGRAM,
    THE_LIBC,
    THE_LOADER,
    THE_DRIVER,
    THE_WRAPPER,
    THE_HSA,
    THE_HIP,
    ACTOR_MODULES
};

struct actor {
    struct catalog *catalog;
    struct analysis *analysis;
    const struct module *modules[ACTOR_MODULES];
    struct findings standing;
    GPtrArray *findings;
    size_t announced; /* findings that were shown at once */

    /* Of the next event. A test changes them as it goes. */
    pid_t pid, tid;
    uint64_t time;
};

/* A call. All but the function have defaults. */
struct act {
    const char *function;
    uint64_t handle; /* that it takes, or that it makes */
    uint64_t parent, bytes;
    uint64_t uses;             /* the row's first used handle */
    unsigned line;             /* each line of the caller is a stack of its own */
    enum actor_module caller;  /* a library is one frame deeper than the program */
    enum actor_module library; /* whose probe fires, if not that of the API's usual library */
    bool fails, has_no_stack, is_detached, has_attributes;
};

/* Nothing has started yet. */
struct actor *actor_new(struct model_limits limits);
void actor_free(struct actor *actor);

/* Starts ACTOR_PID, with every module but the wrapper probed in time and loaded. */
void actor_start(struct actor *actor, enum process_origin origin);

/* As cmocka fixtures: the state is a launched actor, or one that has yet to start. */
int actor_set_up(void **state);
int actor_set_up_unstarted(void **state);
int actor_tear_down(void **state);
#define ACTOR_TEST(name) cmocka_unit_test_setup_teardown(name, actor_set_up, actor_tear_down)
#define UNSTARTED_TEST(name) cmocka_unit_test_setup_teardown(name, actor_set_up_unstarted, actor_tear_down)

/* Fills in the process, the thread and the time, which moves on by a microsecond. */
void actor_feed(struct actor *actor, struct event event);
#define FEED(actor, kind, ...) actor_feed(actor, (struct event){.type = (kind), __VA_ARGS__})

void actor_load(struct actor *actor, enum actor_module module);
void actor_probe(struct actor *actor, enum actor_module module);

/* Starts a child of the current process, and makes it the current one. It has no probes yet. */
void actor_fork(struct actor *actor, pid_t child, enum process_origin origin);

/* Lets time pass, with a tick at its end. */
void actor_wait(struct actor *actor, uint64_t ms);

const struct stack *actor_stack(struct actor *actor, struct act act);
void actor_enter(struct actor *actor, struct act act);
void actor_return(struct actor *actor, struct act act);

/* Enters, and returns too if the row has a return probe. */
void actor_call(struct actor *actor, struct act act);
#define CALL(actor, name, ...) actor_call(actor, (struct act){.function = #name, __VA_ARGS__})

/* The latest process with the current PID, running or not. */
struct process *actor_process(const struct actor *actor);
struct handle_totals actor_totals(const struct actor *actor, const char *creator, bool by_runtime);

/* What a report would hold for that process now. It is good until the next of these calls. */
const GPtrArray *actor_findings(struct actor *actor);

/* Compares those findings with a text such as "warning handle-leak 10, note handle-leak 1". */
#define EXPECT_FINDINGS(actor, expected)                                                                     \
    do {                                                                                                     \
        g_autofree char *summary = actor_summary(actor);                                                     \
        assert_string_equal(summary, expected);                                                              \
    } while (0)
char *actor_summary(struct actor *actor);

/* Whether a gap in the coverage has these words. With "", whether there is any. */
bool actor_has_gap(const struct actor *actor, const char *words);
