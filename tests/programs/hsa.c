/* HSA handle lifetimes, on the real runtime over a stand-in thunk. */
// build: -lhsa-runtime64
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "scenario.h"

static hsa_agent_t cpu, gpu;
static hsa_amd_memory_pool_t pool;
static hsa_region_t region;

static hsa_status_t take_agent(hsa_agent_t agent, void *unused)
{
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t take_pool(hsa_amd_memory_pool_t found, void *unused)
{
    pool = found;
    return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t take_region(hsa_region_t found, void *unused)
{
    region = found;
    return HSA_STATUS_INFO_BREAK;
}

static void start(void)
{
    OK(hsa_init());
    OK(hsa_iterate_agents(take_agent, NULL));
    MUST(hsa_amd_agent_iterate_memory_pools(cpu, take_pool, NULL) == HSA_STATUS_INFO_BREAK);
    MUST(hsa_agent_iterate_regions(cpu, take_region, NULL) == HSA_STATUS_INFO_BREAK);
}

SITE static hsa_signal_t new_signal(void)
{
    hsa_signal_t signal;
    OK(hsa_signal_create(1, 0, NULL, &signal));
    return signal;
}

/* One handle from each creator. Needs the thunk with a GPU. */
static void create_each(bool destroy)
{
    hsa_signal_t plain = new_signal(), extended;
    hsa_signal_group_t group;
    hsa_executable_t executable;
    hsa_queue_t *hard, *soft;
    void *pooled, *regional;
    OK(hsa_amd_signal_create(1, 0, NULL, 0, &extended)); // @amd-signal
    OK(hsa_signal_group_create(1, &plain, 1, &cpu, &group)); // @signal-group
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &hard)); // @hard-queue
    OK(hsa_soft_queue_create(region, 64, HSA_QUEUE_TYPE_MULTI, 1, plain, &soft)); // @soft-queue
    OK(hsa_amd_memory_pool_allocate(pool, MIB, 0, &pooled)); // @pool-memory
    OK(hsa_memory_allocate(region, 2 * MIB, &regional)); // @region-memory
    OK(hsa_executable_create_alt(HSA_PROFILE_FULL, 0, NULL, &executable)); // @executable
    if (!destroy)
        return;
    OK(hsa_executable_destroy(executable));
    OK(hsa_memory_free(pooled)); /* either function frees either kind */
    OK(hsa_amd_memory_pool_free(regional));
    OK(hsa_memory_free(NULL));
    OK(hsa_queue_destroy(soft));
    OK(hsa_queue_destroy(hard));
    OK(hsa_signal_group_destroy(group));
    OK(hsa_signal_destroy(extended));
    OK(hsa_signal_destroy(plain));
}

SCENARIO(each_destroyed)
{
    start();
    REPEAT(3)
        create_each(true);
    OK(hsa_shut_down());
}

SCENARIO(each_leaked)
{
    start();
    create_each(false);
    OK(hsa_shut_down());
}

SCENARIO(nested_init)
{
    start();
    hsa_signal_t signal = new_signal();
    OK(hsa_init());
    OK(hsa_shut_down());
    OK(hsa_signal_destroy(signal));
    OK(hsa_shut_down());
}

/* The first lifetime's handle values come back in the second. */
SCENARIO(leak_then_restart)
{
    start();
    REPEAT(3)
        new_signal(); // @first-lifetime
    OK(hsa_shut_down());
    start();
    REPEAT(20)
        OK(hsa_signal_destroy(new_signal()));
    OK(hsa_shut_down());
}

SCENARIO(kept_for_life)
{
    start();
    new_signal();
}

SCENARIO(freed_by_both_functions)
{
    void *memory;
    start();
    OK(hsa_amd_memory_pool_allocate(pool, MIB, 0, &memory)); // @hsa-allocated
    OK(hsa_amd_memory_pool_free(memory)); // @hsa-first-free
    hsa_memory_free(memory); // @hsa-second-free
    OK(hsa_shut_down());
}

SCENARIO(failed_allocation)
{
    void *memory = &memory;
    start();
    MUST(hsa_amd_memory_pool_allocate(pool, 0, 0, &memory) != HSA_STATUS_SUCCESS); // @hsa-failed
    OK(hsa_shut_down());
}
