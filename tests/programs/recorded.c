/* Runs to record: the ranks of a job, and endings that need every kind of event. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>

#include "scenario.h"

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold;

static char *new_page(int protection)
{
    char *page = mmap(NULL, 4 * KIB, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(page != MAP_FAILED);
    return page;
}

SCENARIO(guard_page)
{
    char *page = new_page(PROT_READ | PROT_WRITE);
    OK(mprotect(page, 4 * KIB, PROT_NONE));
    *(volatile char *)page = 1; // @recorded-crash
}

/* Every rank has the same failed call, and crashes if it is resumed. */
SCENARIO(rank)
{
    MUST(mprotect(new_page(PROT_NONE) + 1, 1, PROT_READ) != 0);
    checkpoint("working");
    guard_page();
}

SCENARIO(unloaded_function)
{
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    MUST(library);
    void (*function)(void) = (void (*)(void))dlsym(library, "ns_get16");
    MUST(function);
    OK(dlclose(library));
    function();
}

static void *take_both(void *first)
{
    OK(pthread_mutex_lock(first));
    pthread_barrier_wait(&both_hold);
    OK(pthread_mutex_lock(first == locks ? locks + 1 : locks));
    return NULL;
}

SCENARIO(deadlock)
{
    pthread_t other;
    OK(pthread_barrier_init(&both_hold, NULL, 2));
    OK(pthread_create(&other, NULL, take_both, locks + 1));
    take_both(locks);
}

/* Some 20,000 events that do not compress well, between two findings. */
SCENARIO(busy)
{
    unsigned seed = 1;
    leak_thread();
    checkpoint("leaked");
    char *page = new_page(PROT_READ);
    REPEAT(20000)
        OK(mprotect(page, 1 + rand_r(&seed) % (4 * KIB), lap % 2 ? PROT_READ : PROT_NONE));
    MUST(mprotect(page + 1, 1, PROT_READ) != 0);
}

/* Has the contents of a file on its stack and in its heap while gputrace copies its stack. */
SCENARIO(holds_secret)
{
    char secret[64];
    FILE *file = fopen(arguments[0], "r");
    MUST(file && fgets(secret, sizeof(secret), file));
    leak_thread();
    guard_page();
    say(secret);
}
