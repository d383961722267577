/* Random programs, on the handle model and on a naive one that keeps every handle in one array and
 * works out each count by looking at all of them. */
#include "model/containers.h"
#include "support/actor.h"

#define SEEDS 60
#define STEPS 400
#define VALUES 6 /* for each type: few, so that addresses come back often */
#define LINES 3  /* for each type */
#define NOBODY (-1)

enum type { CONTEXT, QUEUE, BUFFER, EVENT, TYPES };

static const struct {
    const char *retainer, *releaser;
} calls[TYPES] = {
    {"clRetainContext", "clReleaseContext"},
    {"clRetainCommandQueue", "clReleaseCommandQueue"},
    {"clRetainMemObject", "clReleaseMemObject"},
    {"clRetainEvent", "clReleaseEvent"},
};

/* The first for each type is at the type's index. */
static const struct creator {
    const char *function;
    enum type type;
    int parent_type;
} creators[] = {
    {"clCreateContext", CONTEXT, NOBODY},  {"clCreateCommandQueue", QUEUE, CONTEXT},
    {"clCreateBuffer", BUFFER, CONTEXT},   {"clEnqueueMarkerWithWaitList", EVENT, QUEUE},
    {"clCreateSubBuffer", BUFFER, BUFFER},
};

struct object {
    enum type type;
    uint64_t value, bytes;
    unsigned references;
    int parent;
    bool is_known, is_unsure, was_released;
    uint64_t gone_since; /* 0 while it has references or children */
};

struct naive {
    struct model_limits limits;
    struct object objects[STEPS];
    int count;
    uint64_t clock, created[TYPES], double_releases, stale_uses;
    bool has_gap;
};

static struct object *find(struct naive *naive, int type, uint64_t value)
{
    for (struct object *object = naive->objects; object < naive->objects + naive->count; object++)
        if (object->is_known && (int)object->type == type && object->value == value)
            return object;
    return NULL;
}

static bool has_children(const struct naive *naive, const struct object *parent)
{
    for (int i = 0; i < naive->count; i++)
        if (naive->objects[i].parent == parent - naive->objects)
            return true;
    return false;
}

/* Children come after their parents, so one pass from the end lets go of whole chains. */
static void sweep(struct naive *naive)
{
    for (int i = naive->count - 1; i >= 0; i--) {
        struct object *object = &naive->objects[i];
        if (!object->references && !object->gone_since && !has_children(naive, object)) {
            object->gone_since = ++naive->clock;
            object->parent = NOBODY;
        }
    }
}

static void forget(struct naive *naive, struct object *object)
{
    if (!object)
        return;
    object->is_known = false;
    object->references = 0;
    sweep(naive);
}

static void trim_history(struct naive *naive)
{
    for (;;) {
        struct object *oldest = NULL;
        size_t length = 0;
        for (struct object *object = naive->objects; object < naive->objects + naive->count; object++) {
            if (!object->is_known || !object->gone_since)
                continue;
            length++;
            oldest = !oldest || object->gone_since < oldest->gone_since ? object : oldest;
        }
        if (!oldest || length <= naive->limits.released)
            return;
        forget(naive, oldest);
    }
}

/* With TYPES, of all together. */
static struct handle_totals live(const struct naive *naive, enum type type)
{
    struct handle_totals totals = {0};

    for (const struct object *object = naive->objects; object < naive->objects + naive->count; object++) {
        if (object->references && (type == TYPES || object->type == type)) {
            totals.live++;
            totals.live_bytes += object->bytes;
        }
    }
    return totals;
}

static void create(struct naive *naive, const struct creator *creator, struct act act)
{
    struct object *parent = find(naive, creator->parent_type, act.parent);
    struct object *former = find(naive, (int)creator->type, act.handle);

    naive->stale_uses += parent && parent->gone_since;
    if (act.fails)
        return;
    naive->created[creator->type]++;
    if (live(naive, TYPES).live >= naive->limits.handles)
        naive->has_gap = true;
    else
        naive->objects[naive->count++] = (struct object){
            .type = creator->type,
            .value = act.handle,
            .bytes = act.bytes,
            .references = 1,
            .parent =
                parent && parent != former && !parent->gone_since ? (int)(parent - naive->objects) : NOBODY,
            .is_known = true,
            .is_unsure = former && former->references,
        };
    forget(naive, former);
}

static void retain(struct naive *naive, struct object *object)
{
    if (!object)
        return;
    naive->stale_uses += object->gone_since != 0;
    object->gone_since = 0;
    object->was_released = false;
    object->references++;
}

static void release(struct naive *naive, struct object *object)
{
    if (!object)
        return;
    if (!object->references) {
        naive->double_releases++;
    } else if (object->references == 1 && object->is_unsure) {
        forget(naive, object);
    } else if (!--object->references) {
        object->was_released = true;
        sweep(naive);
        trim_history(naive);
    }
}

static uint64_t any_value(GRand *random, int type)
{
    return type == NOBODY ? 0 : 0x1000 * (uint64_t)g_rand_int_range(random, 1, VALUES + 1);
}

static void take_step(struct actor *actor, struct naive *naive, GRand *random)
{
    const struct creator *creator = &creators[g_rand_int_range(random, 0, ARRAY_SIZE(creators))];
    struct act act = {.handle = any_value(random, (int)creator->type),
                      .line = creator->type * LINES + g_rand_int(random) % LINES};
    struct object *object = find(naive, (int)creator->type, act.handle);
    int choice = g_rand_int_range(random, 0, 200);

    actor->tid = ACTOR_PID + g_rand_int_range(random, 0, 3);
    if (!choice) {
        FEED(actor, EVENT_LOSS, .lost = 1);
        naive->has_gap = true;
        for (int i = 0; i < naive->count; i++)
            forget(naive, &naive->objects[i]);
        return;
    }
    if (choice < 80) {
        act.function = creator->function;
        act.parent = any_value(random, creator->parent_type);
        act.bytes = creator->type == BUFFER ? g_rand_int(random) : 0;
        act.fails = choice < 5;
        create(naive, creator, act);
    } else if (choice < 105) {
        act.function = calls[creator->type].retainer;
        retain(naive, object);
    } else {
        act.function = calls[creator->type].releaser;
        release(naive, object);
    }
    actor_call(actor, act);
}

static void compare_totals(const struct actor *actor, const struct naive *naive)
{
    for (enum type type = 0; type < TYPES; type++) {
        struct handle_totals totals = actor_totals(actor, creators[type].function, false);
        assert_int_equal(totals.created, naive->created[type]);
        assert_int_equal(totals.live, live(naive, type).live);
        assert_int_equal(totals.live_bytes, live(naive, type).live_bytes);
    }
}

static bool pins_released_parent(const struct naive *naive, const struct object *object)
{
    for (int up = object->parent; up != NOBODY && !naive->objects[up].references;
         up = naive->objects[up].parent)
        if (naive->objects[up].was_released)
            return true;
    return false;
}

static uint64_t number_field(const struct finding *finding, const char *name)
{
    for (guint i = 0; i < finding->fields->len; i++)
        if (g_str_equal(g_array_index(finding->fields, struct finding_field, i).name, name))
            return (uint64_t)g_array_index(finding->fields, struct finding_field, i).number;
    fail_msg("the finding has no field %s", name);
    return 0;
}

/* Too few handles are ever live to pile up, so only what pins a parent makes a warning. */
static void compare_findings(struct actor *actor, const struct naive *naive)
{
    const GPtrArray *findings = actor_findings(actor);
    uint64_t counts[FINDING_KIND_COUNT] = {0};
    uint64_t bytes = 0;
    uint64_t warned = 0;
    uint64_t pinning = 0;
    const struct finding *finding;

    FOR_EACH_ITEM(finding, findings) {
        counts[finding->kind] += finding->count;
        if (finding->kind != FINDING_HANDLE_LEAK)
            continue;
        bytes += number_field(finding, "bytes");
        warned += finding->severity == SEVERITY_WARNING ? finding->count : 0;
    }
    for (int i = 0; i < naive->count; i++)
        pinning += naive->objects[i].references && pins_released_parent(naive, &naive->objects[i]);
    assert_int_equal(counts[FINDING_DOUBLE_RELEASE], naive->double_releases);
    assert_int_equal(counts[FINDING_USE_AFTER_RELEASE], naive->stale_uses);
    assert_int_equal(counts[FINDING_HANDLE_LEAK], live(naive, TYPES).live);
    assert_int_equal(bytes, live(naive, TYPES).live_bytes);
    assert_in_range(warned, pinning, pinning ? live(naive, TYPES).live : 0);
    assert_int_equal(actor_has_gap(actor, ""), naive->has_gap);
}

static void agree_within(struct model_limits limits)
{
    uint64_t double_releases = 0;
    uint64_t stale_uses = 0;

    for (guint32 seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree struct naive *naive = g_new0(struct naive, 1);
        struct actor *actor = actor_new(limits);
        naive->limits = limits;
        actor_start(actor, PROCESS_LAUNCHED);
        for (int step = 0; step < STEPS; step++) {
            take_step(actor, naive, random);
            compare_totals(actor, naive);
        }
        FEED(actor, EVENT_EXIT);
        compare_totals(actor, naive);
        compare_findings(actor, naive);
        actor_free(actor);
        double_releases += naive->double_releases;
        stale_uses += naive->stale_uses;
    }
    assert_true(double_releases > SEEDS && stale_uses > SEEDS);
}

static void models_agree_with_room_for_everything(void **state UNUSED)
{
    agree_within((struct model_limits){.handles = STEPS, .released = STEPS});
}

static void models_agree_with_a_short_history(void **state UNUSED)
{
    agree_within((struct model_limits){.handles = STEPS, .released = 2});
}

static void models_agree_with_a_full_table(void **state UNUSED)
{
    agree_within((struct model_limits){.handles = 5, .released = 3});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_agree_with_room_for_everything),
        cmocka_unit_test(models_agree_with_a_short_history),
        cmocka_unit_test(models_agree_with_a_full_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
