/* Programs for the gates and the outputs. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "scenario.h"

SCENARIO(warning_and_wait)
{
    MUST(mprotect((void *)1, 1, PROT_READ) && errno == EINVAL);
    checkpoint("warned");
}

SCENARIO(warning_when_told)
{
    checkpoint("ready");
    warning_and_wait();
}

/* As a rank that is slow to end: its launcher follows up with SIGKILL. */
SCENARIO(outlives_sigterm)
{
    MUST(signal(SIGTERM, SIG_IGN) != SIG_ERR);
    MUST(mprotect((void *)1, 1, PROT_READ) && errno == EINVAL);
    say("ready");
    for (;;) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, finish, NULL));
        OK(pthread_join(thread, NULL));
        nap_ms(5);
    }
}
