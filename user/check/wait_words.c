#include "check/wait_words.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/words.h"
#include "stack/query.h"

/* Without its debug file libc names none of its locks, but the stack shows that it is one. */
static bool is_libc_lock(const struct thread_look *look)
{
    return look->wait == WAIT_MUTEX && look->stack && look->stack->depth &&
           g_str_has_suffix(place_function(look->stack->frames[0]) ?: "", "lll_lock_wait_private");
}

char *wait_describe_object(const struct thread_look *look)
{
    static const char *const nouns[WAIT_KIND_COUNT] = {
        [WAIT_FUTEX] = "the futex",
        [WAIT_CONDITION] = "the condition",
        [WAIT_MUTEX] = "the mutex",
        [WAIT_RWLOCK] = "the rwlock",
        [WAIT_STDIO] = "the stdio lock",
        [WAIT_ONCE] = "the pthread_once",
        [WAIT_STATIC_GUARD] = "the static's guard",
    };
    const char *noun = is_libc_lock(look) ? "libc's own lock" : nouns[look->wait] ?: "something";

    if (look->wait == WAIT_JOIN)
        return g_strdup_printf("thread %d to finish", look->owner);
    if (look->is_loader_lock)
        return g_strdup("the dynamic loader's lock");
    if (wait_was_refused(look))
        return g_strdup("a priority-inheriting mutex that the kernel refused");
    if (!look->lock_name)
        return g_strdup_printf("%s at %s", noun, words_for_address(look->address).text);
    if (g_str_has_prefix(look->lock_name, "guard variable for "))
        return g_strdup_printf("the initialisation of %s", look->lock_name + strlen("guard variable for "));
    /* A condition is waited on through a word inside it, so where it starts is not known. */
    if (look->wait == WAIT_CONDITION && look->lock_offset >= sizeof(pthread_cond_t))
        return g_strdup_printf("a condition in %s", look->lock_name);
    if (look->lock_offset && look->wait != WAIT_CONDITION)
        return g_strdup_printf("%s at %s+%" PRIu64, noun, look->lock_name, look->lock_offset);
    return g_strdup_printf("%s %s", noun, look->lock_name);
}

char *wait_describe(const struct thread_look *look)
{
    static const char *const states[WAIT_KIND_COUNT] = {
        [WAIT_NONE] = "is running",
        [WAIT_STOPPED] = "is stopped",
        [WAIT_SYSCALL] = "waits in a system call",
        [WAIT_SLEEP] = "sleeps",
        [WAIT_YIELD] = "spins on sched_yield",
    };

    if (states[look->wait])
        return g_strdup(states[look->wait]);
    g_autofree char *object = wait_describe_object(look);
    return g_strdup_printf("waits%s for %s", look->has_timeout ? ", with a timeout," : "", object);
}

static char *describe_frame(const struct place *place, const struct source_frame *frame)
{
    if (!frame->function || !frame->file)
        return place_describe(place);
    const char *slash = strrchr(frame->file, '/');
    return g_strdup_printf("%s (%s:%u)", frame->function, slash ? slash + 1 : frame->file, frame->line);
}

static bool is_standard_library(const struct source_frame *frame)
{
    return (frame->file && strstr(frame->file, "/c++/")) ||
           (frame->function && g_str_has_prefix(frame->function, "std::"));
}

char *wait_describe_site(const struct stack *stack)
{
    const struct place *blamed = stack_blame(stack, 0);
    bool has_begun = false;

    for (size_t i = 0; blamed && i < stack->depth; i++) {
        const struct place *place = stack->frames[i];
        const struct names *names = place_names(place);
        has_begun |= place == blamed;
        if (has_begun && (!names->count || place->module != blamed->module))
            break;
        for (size_t inner = 0; has_begun && inner < names->count; inner++)
            if (!is_standard_library(&names->frames[inner]))
                return describe_frame(place, &names->frames[inner]);
    }
    return place_describe(blamed);
}

char *wait_describe_function(const struct place *place)
{
    const struct names *names = place_names(place);

    return names->count ? describe_frame(place, &names->frames[names->count - 1]) : place_describe(place);
}
