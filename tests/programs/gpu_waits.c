/* One GPU call that does not return, and loops of short calls that look like it. */
// build: -lOpenCL -lhsa-runtime64
#include <dlfcn.h>
#include <hsa/hsa.h>

#include "opencl.h"
#include "scenario.h"
#include "waiting.h"

static cl_event gate;
static cl_mem buffer;

static bool call_is(const char *call)
{
    return !strcmp(arguments[0], call);
}

SITE static void close_gate(void)
{
    MUST(gate = clCreateUserEvent(context, NULL)); // @gate
}

SITE static void await_gate(void)
{
    cl_int (*volatile finish_queue)(cl_command_queue) = clFinish;
    cl_event filled;
    char byte = 0;

    OK(clEnqueueFillBuffer(queue, buffer, &byte, 1, 0, KIB, 1, &gate, &filled));
    if (call_is("clFinish"))
        OK(clFinish(queue));
    else if (call_is("pointer"))
        OK(finish_queue(queue));
    else if (call_is("clWaitForEvents"))
        OK(clWaitForEvents(1, &filled));
    else
        OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1, &byte, 0, NULL, NULL));
    OK(clReleaseEvent(filled));
}

static void *open_gate_when_told(void *unused)
{
    checkpoint("ready");
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

/* CALL */
SCENARIO(opencl_gate)
{
    open_queue();
    buffer = new_buffer(KIB);
    close_gate();
    pthread_t opener = spawn(open_gate_when_told, 0);
    await_gate(); // @await-gate
    OK(pthread_join(opener, NULL));
    OK(clReleaseEvent(gate));
    OK(clReleaseMemObject(buffer));
    close_queue();
}

static void *open_gates(void *unused)
{
    for (;; nap_ms(30)) {
        cl_event closed = __atomic_exchange_n(&gate, NULL, __ATOMIC_SEQ_CST);
        if (closed) {
            OK(clSetUserEventStatus(closed, CL_COMPLETE));
            OK(clReleaseEvent(closed));
        }
    }
}

SCENARIO(opencl_loop)
{
    open_queue();
    spawn(open_gates, 0);
    for (say("ready");;) {
        cl_event closed = clCreateUserEvent(context, NULL);
        OK(clEnqueueMarkerWithWaitList(queue, 1, &closed, NULL));
        __atomic_store_n(&gate, closed, __ATOMIC_SEQ_CST);
        OK(clFinish(queue));
    }
}

static hsa_signal_t done;

static void *complete_signals(void *unused)
{
    for (;; nap_ms(30))
        hsa_signal_store_screlease(done, 0);
}

/* "stuck" or "loop", then "blocked" or "active" */
SCENARIO(hsa_wait)
{
    hsa_wait_state_t state = strcmp(arguments[1], "active") ? HSA_WAIT_STATE_BLOCKED : HSA_WAIT_STATE_ACTIVE;
    OK(hsa_init());
    OK(hsa_signal_create(1, 0, NULL, &done));
    if (call_is("loop"))
        spawn(complete_signals, 0);
    for (say("ready");; hsa_signal_store_screlease(done, 1))
        hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, state); // @hsa-wait
}

/* MILLISECONDS that each call takes */
SCENARIO(cuda_spin)
{
    int (*synchronize)(uint64_t) = dlsym(dlopen("libspinning_cuda.so", RTLD_NOW), "cuStreamSynchronize");
    MUST(synchronize);
    /* The first call may come before the library's probes. */
    for (checkpoint("loaded"), say("ready");;)
        OK(synchronize(strtoull(arguments[0], NULL, 10))); // @cuda-spin
}

/* With POCL_DEVICES=basic, PoCL 3.1 runs the command under a lock that the command needs. */
SCENARIO(driver_relocks)
{
    char byte = 0;
    open_queue();
    close_gate();
    OK(clEnqueueFillBuffer(queue, new_buffer(KIB), &byte, 1, 0, KIB, 1, &gate, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE)); // @driver-relocks
}
