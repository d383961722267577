/* Starts threads from two sites, after a library has made the stacks executable. */
// build: -Wl,--no-as-needed -lexecutable_stack
#include "common.h"

int main(void)
{
    pthread_t first, second;
    OK(pthread_create(&first, NULL, finish, NULL));
    OK(pthread_create(&second, NULL, finish, NULL));
    return pthread_join(first, NULL) || pthread_join(second, NULL);
}
