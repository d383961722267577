/* Runtimes as data: one row for each traced call says what it does to which handle, and where
 * the handle, its parent, its size and the status are found. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Recordings store these numbers: add at the end. */
enum api_id { API_OPENCL, API_HSA, API_HIP, API_CUDA, API_LIBC, API_HEAP, API_COUNT };
#define GPU_API_COUNT API_LIBC

#define CALL_MAX_ARGS 14
#define CALL_MAX_USES 4
#define CALL_MAX_PEEKS 2
#define CALL_PEEK_BYTES 128

enum operand_kind {
    OPERAND_NONE,
    OPERAND_ARG,       /* the argument itself */
    OPERAND_RESULT,    /* the return value */
    OPERAND_OUT,       /* what the argument points to on return; the pointer may be NULL */
    OPERAND_OUT_ARRAY, /* an array that the call fills */
    OPERAND_LIST,      /* an array that the caller passes in */
};

/* Positions count machine words from 1, as the ABI passes them: 1 to 6 are the integer registers,
 * and 7 is the first word on the stack. A struct that is passed by value can shift them. */
struct operand {
    uint8_t kind;
    uint8_t arg;
    uint8_t count_arg; /* a list's length or an array's capacity, 32 bits wide */
    uint8_t count_out; /* points to the number of entries filled, 32 bits wide */
    bool narrow;       /* the value is 32 bits wide */
    uint8_t type;      /* of a parent, a use or a list: an index into the API's types */
};

// clang-format off
#define RESULT                {.kind = OPERAND_RESULT}
#define ARG(n)                {.kind = OPERAND_ARG, .arg = (n)}
#define ARG32(n)              {.kind = OPERAND_ARG, .arg = (n), .narrow = true}
#define OUT(n)                {.kind = OPERAND_OUT, .arg = (n)}
#define HANDLE(n, of)         {.kind = OPERAND_ARG, .arg = (n), .type = (of)}
#define LIST(count, list, of) {.kind = OPERAND_LIST, .arg = (list), .count_arg = (count), .type = (of)}
#define OUT_ARRAY(capacity, array, filled) \
    {.kind = OPERAND_OUT_ARRAY, .arg = (array), .count_arg = (capacity), .count_out = (filled)}

/* A call succeeds if it returns the integer 0, unless its `.status` is one of these. Both mean
 * that it succeeds if it returns a pointer other than NULL. */
#define NON_NULL              {.kind = OPERAND_RESULT}
#define ERRCODE(n)            {.kind = OPERAND_OUT, .arg = (n), .narrow = true}
// clang-format on

/* Memory behind a pointer argument, read on entry. */
struct peek {
    uint8_t arg;
    uint8_t bytes; /* at most CALL_PEEK_BYTES; 0 reads a string */
};

/* What a row's `measure` function sees. */
struct call_values {
    uint64_t args[CALL_MAX_ARGS + 1];  /* by position */
    const void *peeks[CALL_MAX_PEEKS]; /* aligned to 8 bytes; NULL if unreadable */
};

/* Recordings store these numbers: add at the end. */
enum call_action {
    CALL_USES,       /* passes handles and changes none */
    CALL_CREATES,    /* makes `handle`, with one reference */
    CALL_ACQUIRES,   /* creates `handle` if it is not live, and else retains it */
    CALL_RETAINS,    /* adds a reference to `handle` */
    CALL_RELEASES,   /* drops a reference; with `bytes`, from every handle in that range of addresses */
    CALL_STARTS,     /* a counted start of the runtime, which one CALL_SHUTS_DOWN undoes */
    CALL_SHUTS_DOWN, /* the last one ends every handle */
    CALL_RESETS,     /* frees the TYPE_IN_CONTEXT handles: of the context `handle`, or else all */
    CALL_LOOKS_UP,   /* returns a driver function that bypasses the probes; peeks[0] is its name */
    CALL_CREATES_THREAD,
    CALL_JOINS_THREAD,
    CALL_DETACHES_THREAD,
    CALL_SETS_THREAD_DEFAULTS,
    CALL_EXITS,
    CALL_RUNS_EXIT_HANDLER,
    CALL_FINALIZES,
    CALL_ALLOCATES, /* frees uses[0], if it has one, and makes `handle` */
    CALL_FREES,
    CALL_ACTION_COUNT,
};

enum call_flag {
    CALL_ENQUEUES = 1 << 0,      /* gives the device work */
    CALL_WAITS = 1 << 1,         /* returns when the work is done */
    CALL_SETS_CALLBACK = 1 << 2, /* uses[0] will be handed to a callback, even once released */
    CALL_MAKES_USER_EVENT = 1 << 3,
    CALL_COMPLETES_EVENT = 1 << 4, /* completes the user event uses[0] */
    CALL_MAY_REFUSE = 1 << 5,      /* its status is read at its own `ret` instructions */
    CALL_BEGINS_CAPTURE = 1 << 6,  /* from now on, calls may be recorded into a graph and replayed unseen */
    CALL_MAY_THROW = 1 << 7,       /* its result is read at the `ret` instructions that it can reach */
    CALL_SELECTS_CONTEXT = 1 << 8, /* `handle` becomes the thread's current context */
    CALL_PUSHES_CONTEXT = 1 << 9,
    CALL_POPS_CONTEXT = 1 << 10,
    CALL_ONLY_RETURNS = 1 << 11, /* it finishes a call that jumped to it, and has no entry probe */
};

struct call {
    const char *symbol;
    enum call_action action;
    unsigned flags;
    uint8_t type; /* of `handle`: an index into the API's types */
    struct operand handle;
    struct operand alias; /* an OUT with the address of a context that `handle` names otherwise */
    struct operand status;
    struct operand parent; /* the handle that the new one is made from or in */
    struct operand uses[CALL_MAX_USES];
    struct operand list;  /* more handles in use, such as a wait list; not together with peeks */
    struct operand bytes; /* an ARG or an OUT */
    struct operand times; /* an ARG that `bytes` is multiplied by */
    struct peek peeks[CALL_MAX_PEEKS];
    uint64_t (*measure)(const struct call_values *values); /* in place of `bytes`; 0 if unknown */
    uint64_t (*view_of)(
        const struct call_values *values); /* a handle of its own type that is the parent, or 0 */
};

// clang-format off
#define ROW(name, does, ...)    {.symbol = #name, .action = (does), __VA_ARGS__}
#define CREATES(name, of, ...)  {.symbol = #name, .action = CALL_CREATES, .type = (of), __VA_ARGS__}
#define ACQUIRES(name, of, ...) {.symbol = #name, .action = CALL_ACQUIRES, .type = (of), __VA_ARGS__}
#define RETAINS(name, of, ...)  {.symbol = #name, .action = CALL_RETAINS, .type = (of), __VA_ARGS__}
#define RELEASES(name, of, ...) {.symbol = #name, .action = CALL_RELEASES, .type = (of), __VA_ARGS__}
#define USES(name, ...)         {.symbol = #name, .action = CALL_USES, __VA_ARGS__}
// clang-format on

enum type_flag {
    TYPE_PINS_PARENT = 1 << 0,   /* while it lives, the runtime keeps its parent alive */
    TYPE_ZERO_IS_VALID = 1 << 1, /* 0 names a handle, as a device's ordinal does */
    TYPE_IS_CONTEXT = 1 << 2,    /* its last release frees the handles of TYPE_IN_CONTEXT types */
    TYPE_IN_CONTEXT = 1 << 3,
    TYPE_DEVICE_MEMORY = 1 << 4, /* its bytes count as device memory */
    TYPE_IS_ADDRESS = 1 << 5,    /* the value is the address of its bytes */
    TYPE_HAS_DISPATCH = 1 << 6,  /* the value points to the driver's dispatch table */
    TYPE_REPLAYABLE = 1 << 7,    /* a graph can make it again, under the same value */
};

struct handle_type {
    const char *name;     /* in JSON and metrics, as "mem"; unique within the API */
    const char *noun;     /* in sentences, as "buffer" */
    const char *plural;   /* as "buffers" */
    const char *releaser; /* the call that a leak's help line names */
    unsigned flags;
    uint8_t freed_as; /* if not 0: the type whose release calls also free this one */
};

struct status_name {
    int code;
    const char *name;
    bool out_of_memory;
    bool after_teardown; /* the runtime says that it has already been shut down */
};

struct api {
    enum api_id id;
    const char *name;           /* in JSON and metrics, as "opencl" */
    const char *title;          /* in sentences, as "OpenCL" */
    const char *const *markers; /* a file that defines all of these is the API's library */
    const char *const *sonames; /* the names under which programs load it */
    bool has_variants;          /* a symbol with a suffix _vN, _ptsz, _ptds or _spt takes its stem's row */
    /* Index 0 is no type. Recordings store the indexes: add at the end. */
    const struct handle_type *types;
    size_t type_count;
    const struct call *calls;
    size_t call_count;
    const struct status_name *statuses;
    size_t status_count;
};

extern const struct api api_opencl, api_hsa, api_hip, api_cuda, api_libc, api_heap;

const struct api *api_get(enum api_id id);

/* The row for an exported symbol, or NULL. An exact match comes before a variant's stem. */
const struct call *api_find_call(const struct api *api, const char *symbol);

/* NULL for a code that the table does not hold. */
const struct status_name *api_find_status(const struct api *api, int code);

/* Whether the row needs anything that is known only once the call returns. */
bool call_needs_return(const struct call *call);
