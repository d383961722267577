/* glibc's thread and exit calls. None has a return probe: a cancelled join would skip its
 * thread's destructors. The C11 calls go through the pthread ones, but for glibc 2.28's thrd_join. */
#include "api/api.h"
#include "base/util.h"

// clang-format off
static const struct call calls[] = {
    ROW(pthread_create,             CALL_CREATES_THREAD,       .handle = ARG(3), .peeks = {{2, 12}}),
    ROW(pthread_join,               CALL_JOINS_THREAD,         .handle = ARG(1)),
    ROW(pthread_timedjoin_np,       CALL_JOINS_THREAD,         .handle = ARG(1)),
    ROW(pthread_clockjoin_np,       CALL_JOINS_THREAD,         .handle = ARG(1)),
    ROW(pthread_tryjoin_np,         CALL_JOINS_THREAD,         .handle = ARG(1), .flags = CALL_MAY_REFUSE),
    ROW(thrd_join,                  CALL_JOINS_THREAD,         .handle = ARG(1)),
    ROW(pthread_detach,             CALL_DETACHES_THREAD,      .handle = ARG(1)),
    ROW(pthread_setattr_default_np, CALL_SETS_THREAD_DEFAULTS, .peeks = {{1, 12}}),
    ROW(exit,                       CALL_EXITS),
    ROW(__run_exit_handlers,        CALL_RUNS_EXIT_HANDLER,    .handle = ARG(1)),
    ROW(__cxa_finalize,             CALL_FINALIZES,            .handle = ARG(1)),
};
// clang-format on

static const struct handle_type no_types[1];

const struct api api_libc = {
    .id = API_LIBC,
    .name = "libc",
    .title = "libc",
    .markers = (const char *const[]){NULL},
    .sonames = (const char *const[]){"libc.so.6", NULL},
    .types = no_types,
    .type_count = ARRAY_SIZE(no_types),
    .calls = calls,
    .call_count = ARRAY_SIZE(calls),
};
