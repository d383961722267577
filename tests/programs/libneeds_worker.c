/* A library for unloading.c, which only brings libworker.so along. */
// build: -Wl,--no-as-needed -lworker
int needs_worker;
