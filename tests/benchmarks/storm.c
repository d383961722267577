/* The workloads of the overhead benchmark. A timed one prints its rounds, and the nanoseconds that one took
 * after the warm-up. Its last round keeps what it made, so that the report shows the stack of the hot path.
 */
#include <sched.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "opencl.h"
#include "scenario.h"

#define DEPTH 12
#define CALLS_IN_BUFFER_ROUND 4

typedef void round_function(bool keep);

struct run {
    round_function *round;
    long batch; /* rounds between two looks at the clock */
    double seconds;
    double gap; /* if not 0: spin so that batches begin this many seconds apart */
    long rounds;
    double round_ns;
};

static cl_kernel kernel;
static size_t items;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double number_argument(int index)
{
    for (int i = 0; i <= index; i++)
        MUST(arguments[i]);
    return strtod(arguments[index], NULL);
}

SITE static void at_depth(int depth, round_function *round, bool keep)
{
    if (depth > 1)
        at_depth(depth - 1, round, keep);
    else
        round(keep);
}

/* Makes at least one batch, and returns the number of rounds. */
SITE static long repeat(const struct run *run, double seconds, bool keep)
{
    double start = now();
    long batches = 0;

    do {
        while (run->gap && now() < start + (double)batches * run->gap) {
        }
        for (long i = 0; i < run->batch; i++)
            at_depth(DEPTH, run->round, keep && !i);
        batches++;
    } while (now() < start + seconds);
    return batches * run->batch;
}

static void *perform(void *argument)
{
    enum { WARM_UP, TIMED, KEEP };
    struct run *run = argument;
    const double seconds[] = {[WARM_UP] = MIN(run->seconds / 5, 0.2), [TIMED] = run->seconds, [KEEP] = 0};

    /* One call site gives all three the same stack. */
    for (volatile int phase = WARM_UP; phase <= KEEP; phase = phase + 1) {
        double start = now();
        long rounds = repeat(run, seconds[phase], phase == KEEP);
        if (phase == TIMED)
            run->round_ns = (now() - start) * 1e9 / (double)rounds;
        run->rounds += rounds;
    }
    return NULL;
}

/* The first argument is the time to run for. With several threads, a round's time is that of all together. */
static void measure(struct run plan, int thread_count)
{
    struct run runs[thread_count];
    pthread_t threads[thread_count];
    double rounds_per_ns = 0;
    long rounds = 0;

    plan.seconds = number_argument(0);
    for (int i = 0; i < thread_count; i++)
        runs[i] = plan;
    for (int i = 1; i < thread_count; i++)
        OK(pthread_create(&threads[i], NULL, perform, &runs[i]));
    perform(&runs[0]);
    for (int i = 0; i < thread_count; i++) {
        if (i)
            OK(pthread_join(threads[i], NULL));
        rounds += runs[i].rounds;
        rounds_per_ns += 1 / runs[i].round_ns;
    }
    printf("%ld %.2f\n", rounds, 1 / rounds_per_ns);
}

SITE static void buffer_round(bool keep)
{
    cl_mem buffer = new_buffer(64);
    if (keep)
        return;
    OK(clRetainMemObject(buffer));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseMemObject(buffer));
}

SITE static void kernel_round(bool keep)
{
    cl_event done;
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &done));
    OK(clWaitForEvents(1, &done));
    if (!keep)
        OK(clReleaseEvent(done));
}

SITE static void thread_round(bool keep)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, finish, NULL));
    if (keep)
        await_thread_count(1);
    else
        OK(pthread_join(thread, NULL));
}

SITE static void host_round(bool keep)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *volatile block;

    pthread_mutex_lock(&lock);
    block = malloc(100);
    free(block);
    pthread_mutex_unlock(&lock);
}

/* The first launch compiles the kernel, which must not use up the warm-up. */
static void measure_kernels(size_t item_count)
{
    open_queue();
    items = item_count;
    cl_mem data = new_buffer(items * sizeof(float));
    cl_program program = new_program("kernel void roots(global float *out) {"
                                     "    float x = get_global_id(0);"
                                     "    for (int i = 0; i < 16; i++) x = sqrt(x + i);"
                                     "    out[get_global_id(0)] = x; }");
    OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    MUST(kernel = clCreateKernel(program, "roots", NULL));
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &data));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    OK(clFinish(queue));
    measure((struct run){.round = kernel_round, .batch = 10}, 1);
}

/* SECONDS THREADS: four calls that do next to nothing. */
SCENARIO(handles)
{
    open_queue();
    measure((struct run){.round = buffer_round, .batch = 100}, (int)number_argument(1));
}

/* SECONDS CALLS_PER_SECOND: the same, from a thread for each core that spins between its calls. */
SCENARIO(paced_handles)
{
    cpu_set_t cores;
    OK(sched_getaffinity(0, sizeof(cores), &cores));
    double gap = CPU_COUNT(&cores) * CALLS_IN_BUFFER_ROUND / number_argument(1);

    open_queue();
    measure((struct run){.round = buffer_round, .batch = 1, .gap = gap}, CPU_COUNT(&cores));
}

SCENARIO(tiny_kernels)
{
    measure_kernels(64);
}

SCENARIO(real_kernels)
{
    measure_kernels(1 << 14);
}

SCENARIO(threads)
{
    measure((struct run){.round = thread_round, .batch = 10}, 1);
}

SCENARIO(host)
{
    measure((struct run){.round = host_round, .batch = 10000}, 1);
}

SITE static void growing_round(bool keep)
{
    static void *volatile kept;
    static unsigned rounds;

    host_round(keep);
    if (++rounds % 500 == 0)
        MUST(kept = memset(malloc(500), 1, 500));
}

SCENARIO(growing)
{
    measure((struct run){.round = growing_round, .batch = 10000}, 1);
}

/* Prints the fastest of many short batches: nanoseconds are lost in the noise of a mean. */
SCENARIO(system_calls)
{
    const long batch = 5000;
    double end = now() + number_argument(0);
    double fastest = 1;
    long calls = 0;

    for (double start; (start = now()) < end; calls += batch) {
        for (long i = 0; i < batch; i++)
            syscall(SYS_getppid);
        double taken = now() - start;
        fastest = MIN(fastest, taken);
    }
    printf("%ld %.2f\n", calls, fastest * 1e9 / (double)batch);
}

/* Keeps a tracer's programs attached while another process is measured. */
SCENARIO(idle)
{
    checkpoint("idle");
}
