/* Crashes that need no GPU, the handlers that stand in their way, and look-alikes that survive. */
#include <alloca.h>
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "pages.h"
#include "scenario.h"

SITE static void poke(volatile char *address)
{
    *address = 1; // @poke
}

static void run_in_thread(void *(*routine)(void *), size_t stack_bytes)
{
    pthread_attr_t attributes;
    pthread_t thread;
    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setstacksize(&attributes, stack_bytes));
    OK(pthread_create(&thread, &attributes, routine, NULL)); // @small-stack
    OK(pthread_join(thread, NULL));
}

/* Handlers. A scenario's argument names one. */

/* The fault may be inside malloc, which stdio would call. */
static void announce(void)
{
    MUST(write(STDOUT_FILENO, "handler\n", 8) == 8);
}

static void print_and_abort(int number)
{
    announce();
    abort();
}

static void print_and_raise(int number)
{
    announce();
    signal(number, SIG_DFL);
    raise(number); /* blocked, so it comes when the handler has returned */
}

static void print_and_kill(int number)
{
    sigset_t all;
    announce();
    signal(number, SIG_DFL);
    sigfillset(&all);
    pthread_sigmask(SIG_UNBLOCK, &all, NULL);
    kill(getpid(), number);
    pause();
}

static void print_and_reset(int number)
{
    announce();
    signal(number, SIG_DFL);
}

static void print_and_fault(int number)
{
    announce();
    *(volatile char *)(long)number = 0;
}

static void print_and_exit(int number)
{
    announce();
    _exit(3);
}

static void install_handler(void)
{
    static char spare_stack[64 * KIB];
    static const struct {
        const char *name;
        void (*handle)(int);
    } handlers[] = {{"abort", print_and_abort}, {"raise", print_and_raise}, {"kill", print_and_kill},
                    {"reset", print_and_reset}, {"fault", print_and_fault}, {"exit", print_and_exit}};

    OK(sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof(spare_stack)}, NULL));
    for (size_t i = 0; arguments[0] && i < sizeof(handlers) / sizeof(*handlers); i++)
        if (!strcmp(arguments[0], handlers[i].name))
            OK(sigaction(SIGSEGV,
                         &(struct sigaction){.sa_handler = handlers[i].handle, .sa_flags = SA_ONSTACK},
                         NULL));
}

/* Stacks. */

SITE static long recurse(long levels)
{
    volatile char frame[200] = {0};
    return levels ? recurse(levels - 1) + frame[0] : 0; // @recurse
}

static void *recurse_for_ever(void *unused)
{
    install_handler();
    return (void *)recurse(-1);
}

SITE static void *use_huge_frame(void *unused)
{
    volatile char table[200 * MIB];
    table[0] = 1; // @huge-frame
    return (void *)(long)table[0];
}

static void limit_first_stack(void)
{
    OK(setrlimit(RLIMIT_STACK, &(struct rlimit){2 * MIB, 2 * MIB}));
}

SCENARIO(overflow_in_first_thread)
{
    limit_first_stack();
    recurse_for_ever(NULL);
}

SCENARIO(overflow_in_thread)
{
    run_in_thread(recurse_for_ever, 256 * KIB);
}

SCENARIO(huge_frame_in_first_thread)
{
    limit_first_stack();
    use_huge_frame(NULL);
}

SCENARIO(huge_frame_in_thread)
{
    run_in_thread(use_huge_frame, 256 * KIB);
}

static void *fork_and_recurse(void *unused)
{
    if (!fork())
        recurse(-1);
    wait(NULL);
    return NULL;
}

/* The child's first thread runs on the stack of the thread that forked. */
SCENARIO(overflow_in_child_of_thread)
{
    run_in_thread(fork_and_recurse, 256 * KIB);
}

static void *recurse_nearly_to_the_end(void *then_fault)
{
    pthread_attr_t attributes;
    char *low;
    size_t size;
    OK(pthread_getattr_np(pthread_self(), &attributes));
    OK(pthread_attr_getstack(&attributes, (void **)&low, &size));
    poke(alloca((char *)&size - low - 200));
    poke(arguments[0] ? NULL : (char *)&size);
    return NULL;
}

/* With an argument, it then follows a null pointer. */
SCENARIO(nearly_full_stack)
{
    run_in_thread(recurse_nearly_to_the_end, 256 * KIB);
}

static void endless_fibre(void)
{
    recurse(-1);
}

static void *run_fibre(void *unused)
{
    static ucontext_t fibre;
    enum { PAGES = 128 }; /* too large for a hole between libraries, so it lies beneath the thread's stack */
    char *stack = map_pages(PAGES, RW);
    OK(mprotect(stack, PAGE, PROT_NONE)); // @fibre-guard
    OK(getcontext(&fibre));
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = PAGES * PAGE};
    makecontext(&fibre, endless_fibre, 0);
    setcontext(&fibre);
    return NULL;
}

SCENARIO(overflow_in_fibre)
{
    run_in_thread(run_fibre, MIB);
}

/* Guards, and the calls that fail to lift them. */

enum { TASK_STACK = 8 * PAGE };

static void *run_task(void *lift_with)
{
    char *stack = memalign(PAGE, TASK_STACK);
    OK(mprotect(stack + 2 * PAGE, PAGE, PROT_NONE)); // @task-guard
    mprotect(stack + 2 * PAGE, PAGE, (int)(long)lift_with); // @lift-guard
    free(stack);
    return NULL;
}

/* The argument "rw" makes the lifting succeed. Another thread's heap lies in a mapping, not behind brk. */
static void *reuse_task_stack(void *unused)
{
    run_task((void *)(long)(arguments[0] && !strcmp(arguments[0], "rw") ? RW : RWX));
    install_handler();
    REPEAT(64) {
        char *block = malloc(KIB);
        for (int i = 0; i < KIB; i++)
            poke(block + i);
    }
    return NULL;
}

SCENARIO(guard_never_lifted)
{
    deny_exec();
    reuse_task_stack(NULL);
}

SCENARIO(guard_never_lifted_in_thread)
{
    deny_exec();
    run_in_thread(reuse_task_stack, MIB);
}

SCENARIO(code_on_the_heap)
{
    char *code = memalign(PAGE, PAGE);
    *code = (char)0xc3; /* ret */
    deny_exec();
    mprotect(code, PAGE, RX); // @code_on_the_heap
    ((void (*)(void))code)();
}

static char *page_of_constants(void)
{
    static const char constants[PAGE] __attribute__((aligned(PAGE))) = {1};
    return (char *)constants;
}

SCENARIO(patched_constant)
{
    deny_exec();
    mprotect(page_of_constants(), PAGE, RWX); // @patched_constant
    poke(page_of_constants());
}

/* The call that failed would not have allowed the write either. */
SCENARIO(failure_is_beside_the_point)
{
    deny_exec();
    mprotect(page_of_constants(), PAGE, RX);
    poke(page_of_constants());
}

SCENARIO(failure_on_unmapped_page)
{
    char *page = map_pages(1, RW);
    OK(munmap(page, PAGE));
    mprotect(page, PAGE, RW);
    poke(page);
}

static char *guarded_block(void)
{
    char *block = map_pages(2, RW);
    OK(mprotect(block + PAGE, PAGE, PROT_NONE)); // @block-guard
    return block;
}

SCENARIO(overrun)
{
    install_handler();
    poke(guarded_block() + PAGE + 8); // @overrun
}

SCENARIO(no_overrun)
{
    poke(guarded_block() + PAGE - 1);
}

SCENARIO(guard_was_unmapped)
{
    char *block = guarded_block();
    OK(munmap(block, 2 * PAGE));
    poke(block + PAGE);
}

SCENARIO(wild_pointer_into_reservation)
{
    poke(map_pages(64 * MIB / PAGE, PROT_NONE) + 30 * MIB);
}

/* What history does not explain. */

SCENARIO(null_pointer)
{
    poke(NULL);
}

SCENARIO(non_canonical_pointer)
{
    poke((char *)0xdeadbeefdeadbeef);
}

SCENARIO(truncated_file)
{
    poke(mmap(NULL, PAGE, RW, MAP_SHARED, memfd_create("empty", 0), 0));
}

SCENARIO(division_by_zero)
{
    volatile int zero = 0, seven = 7;
    exit(seven / zero); // NOLINT(clang-analyzer-core.DivideZero)
}

SCENARIO(plain_abort)
{
    abort(); // @plain_abort
}

SCENARIO(wait_for_signal)
{
    checkpoint("waiting");
}

static void *recurse_when_told(void *unused)
{
    checkpoint("waiting");
    return (void *)recurse(-1);
}

SCENARIO(overflow_when_told)
{
    run_in_thread(recurse_when_told, 256 * KIB);
}

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, 1);
}

/* With an argument, it later aborts for reasons of its own. */
SCENARIO(recovers)
{
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        poke(guarded_block() + PAGE);
    if (arguments[0])
        abort(); // @abort-after-recovery
}
