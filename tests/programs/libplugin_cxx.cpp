// A library for stacks.c to load, whose thread is started by libstdc++.
#include <thread>

#include "common.h"

namespace render
{
template <typename Job> struct Pool {
    SITE void grow(Job)
    {
        new std::thread([] {}); // @std-thread
    }
};
} // namespace render

extern "C" void plugin_start()
{
    render::Pool<int>().grow(1);
    await_thread_count(1);
}
