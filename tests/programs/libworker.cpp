// A library for unloading.c. Its threads say on a socket that they run, and wait there for a byte.
#include <signal.h>
#include <thread>

#include "common.h"

static pthread_t worker;
static std::thread *modern_worker;
static struct sigaction former;

SITE static void *work(void *socket)
{
    char byte;
    MUST(write((int)(long)socket, "", 1) == 1);
    MUST(read((int)(long)socket, &byte, 1) == 1);
    return nullptr;
}

SITE static void forget_cache(void *)
{
    say("forgotten");
}

static void on_fault(int)
{
    _exit(1);
}

extern "C" {
void start_pthread(long socket)
{
    OK(pthread_create(&worker, nullptr, work, (void *)socket)); // @start_pthread
}

void start_std_thread(long socket)
{
    modern_worker = new std::thread([socket] { work((void *)socket); }); // @start_std_thread
}

void join_worker(long)
{
    if (modern_worker)
        modern_worker->join();
    else
        OK(pthread_join(worker, nullptr));
}

void on_progress(long)
{
    say("progress");
}

void keep_cache_for_thread(long)
{
    pthread_key_t key;
    OK(pthread_key_create(&key, forget_cache));
    OK(pthread_setspecific(key, &worker));
}

void take_signal(long)
{
    struct sigaction action = {};
    action.sa_handler = on_fault;
    OK(sigaction(SIGSEGV, &action, &former)); // @take-signal
}

void give_signal_back(long)
{
    OK(sigaction(SIGSEGV, &former, nullptr));
}
}
