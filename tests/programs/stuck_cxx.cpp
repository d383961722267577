/* Deadlocks and hangs through the C++ library, with tail calls as an optimised build has them. */
// build: -foptimize-sibling-calls
#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "scenario.h"
#include "waiting.h"

static std::mutex accounts;
static std::recursive_mutex journal;
static std::shared_mutex rates;

SITE static void transfer()
{
    std::lock_guard<std::mutex> first(accounts);
    meet();
    std::lock_guard<std::recursive_mutex> second(journal); // @transfer
}

SITE static void audit()
{
    std::lock_guard<std::recursive_mutex> first(journal);
    meet();
    std::shared_lock<std::shared_mutex> second(rates); // @audit
}

SITE static void reprice()
{
    std::unique_lock<std::shared_mutex> first(rates);
    meet();
    std::unique_lock<std::mutex> second(accounts); // @reprice
}

SCENARIO(three_mutexes)
{
    plan_meeting(3);
    std::thread first(transfer), second(audit), third(reprice);
    first.join();
}

/* GATE WAY: the gate is "once", "call_once" or "static". The initialiser goes "stuck" or "recursive". */
static void pass_gate();

SITE static int initialise()
{
    meet();
    if (!strcmp(arguments[1], "recursive"))
        pass_gate();
    await_nothing(); // @initialise
    return 1;
}

SITE static void run_once()
{
    static pthread_once_t devices_once = PTHREAD_ONCE_INIT;
    pthread_once(&devices_once, [] { initialise(); });
}

__attribute__((always_inline)) static inline int registry()
{
    static int instance = initialise();
    return instance;
}

SITE static void pass_gate()
{
    static std::once_flag devices_flag;
    if (!strcmp(arguments[0], "once"))
        run_once();
    else if (!strcmp(arguments[0], "call_once"))
        std::call_once(devices_flag, initialise);
    else
        registry();
    say("passed");
}

SCENARIO(initialiser)
{
    plan_meeting(2);
    std::thread first(pass_gate);
    meet();
    /* A copy of its own, in another function than the first thread's. */
    if (!strcmp(arguments[0], "static"))
        registry();
    pass_gate();
    first.join();
}

/* Nobody else comes to the gate, so the initialiser's own wait is an idle one. */
SCENARIO(lone_initialiser)
{
    plan_meeting(1);
    pass_gate();
}

class Pool
{
    std::mutex lock;
    std::condition_variable work;
    bool stopping = false;
    std::thread worker{[this] { serve(); }};

    SITE void serve()
    {
        std::unique_lock<std::mutex> guard(lock);
        say("ready");
        work.wait(guard, [this] { return stopping; }); // @pool-waits
    }

  public:
    ~Pool()
    {
        if (!strcmp(arguments[0], "stop")) {
            std::lock_guard<std::mutex> guard(lock);
            stopping = true;
            work.notify_all();
        }
        worker.join(); // @pool-joins
    }
};

/* "stop" or "forget" */
SCENARIO(static_pool)
{
    static Pool pool;
}

static pthread_t helper;

SCENARIO(handler_ends_in_join)
{
    helper = spawn([](void *) -> void * { return await_nothing(), nullptr; }, 0);
    atexit([] { pthread_join(helper, nullptr); });
}
