#include "support/own_stack.h"

#include <alloca.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>
#include <unwind.h>

#include "base/util.h"
#include "stack/module_file.h"

/* A frame as a release build has it: without the sanitizers' fake stacks, or a needless frame pointer. */
#if __has_attribute(optimize)
#define FRAME __attribute__((noipa, no_sanitize_address, optimize("omit-frame-pointer")))
#else
#define FRAME __attribute__((noinline, no_sanitize_address))
#endif

/* Keeps a value in use, and the call before it from becoming a jump. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static struct own_stack taken;

static int add_module(struct dl_phdr_info *info, UNUSED size_t size, void *context)
{
    struct own_code *code = context;
    bool is_program = !*info->dlpi_name;
    const char *path = is_program ? "/proc/self/exe" : info->dlpi_name;
    const struct module *module =
        module_open(code->catalog, open(path, O_RDONLY | O_CLOEXEC), -1, path, is_program);

    if (module)
        layout_add(&code->layout, module, info->dlpi_addr);
    return 0;
}

int own_code_set_up(void **state)
{
    struct own_code *code = g_new(struct own_code, 1);

    code->catalog = catalog_new(SIZE_MAX);
    layout_init(&code->layout);
    dl_iterate_phdr(add_module, code);
    *state = code;
    return 0;
}

int own_code_tear_down(void **state)
{
    struct own_code *code = *state;

    layout_clear(&code->layout);
    catalog_free(code->catalog);
    g_free(code);
    return 0;
}

static _Unwind_Reason_Code add_address(struct _Unwind_Context *context, void *is_innermost)
{
    int is_exact;
    uint64_t address = _Unwind_GetIPInfo(context, &is_exact);

    if (address && !*(bool *)is_innermost && taken.depth < STACK_MAX_FRAMES) {
        taken.is_exact[taken.depth] = is_exact;
        taken.addresses[taken.depth++] = address;
    }
    *(bool *)is_innermost = false;
    return _URC_NO_REASON;
}

static uint64_t stack_top(void)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;

    if (pthread_getattr_np(pthread_self(), &attributes) || pthread_attr_getstack(&attributes, &bottom, &size))
        g_error("the stack's extent is unknown");
    pthread_attr_destroy(&attributes);
    return (uint64_t)bottom + size;
}

FRAME static void take(void)
{
    static ucontext_t context;
    bool is_innermost = true;

    getcontext(&context);
    const uint64_t *saved = (const uint64_t *)context.uc_mcontext.gregs;
    size_t size = MIN(stack_top() - saved[REG_RSP], STACK_MAX_BYTES);
    taken = (struct own_stack){.record = g_malloc0(sizeof(*taken.record) + size)};
    taken.record->registers =
        (struct registers){saved[REG_RIP], saved[REG_RSP], saved[REG_RBP], saved[REG_RBX],
                           saved[REG_R12], saved[REG_R13], saved[REG_R14], saved[REG_R15]};
    taken.record->seed = hash_word(saved[REG_RIP], saved[REG_RSP]);
    taken.record->size = (uint32_t)size;
    /* memcpy would object to the red zones of other frames. */
    for (size_t i = 0; i < size; i++)
        taken.record->bytes[i] = ((const volatile uint8_t *)saved[REG_RSP])[i];
    _Unwind_Backtrace(add_address, &is_innermost);
    KEEP(size);
}

FRAME static int take_and_compare(UNUSED const void *a, UNUSED const void *b)
{
    if (!taken.record)
        take();
    return 0;
}

FRAME static void through_libc(void)
{
    int pair[2] = {0};

    qsort(pair, ARRAY_SIZE(pair), sizeof(*pair), take_and_compare);
}

FRAME static void with_alloca(size_t bytes, void (*next)(void))
{
    char *space = alloca(bytes);

    KEEP(space);
    next();
    KEEP(space);
}

FRAME static void under_alloca(void)
{
    with_alloca(1000, through_libc);
    KEEP(0);
}

/* With both, gcc describes the frame by DWARF expressions. */
FRAME static void realigned(size_t bytes)
{
    _Alignas(128) char aligned[128];
    char *space = alloca(bytes);

    KEEP(aligned);
    KEEP(space);
    take();
    KEEP(aligned);
}

FRAME static void take_in_handler(UNUSED int number)
{
    take();
    KEEP(0);
}

FRAME static void interrupt(void)
{
    struct sigaction former;

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_in_handler}, &former);
    raise(SIGUSR1);
    sigaction(SIGUSR1, &former, NULL);
}

FRAME static void *take_in_thread(void *result)
{
    under_alloca();
    return result;
}

FRAME static void descend(enum stack_form form, unsigned padding) // NOLINT(misc-no-recursion)
{
    pthread_t thread;

    if (padding)
        descend(form, padding - 1);
    else if (form == FORM_PLAIN)
        take();
    else if (form == FORM_THROUGH_LIBC)
        through_libc();
    else if (form == FORM_ALLOCA)
        with_alloca(200, under_alloca);
    else if (form == FORM_REALIGNED)
        realigned(40);
    else if (form == FORM_IN_SIGNAL_HANDLER)
        with_alloca(200, interrupt);
    else if (!pthread_create(&thread, NULL, take_in_thread, NULL))
        pthread_join(thread, NULL);
    KEEP(padding);
}

struct own_stack own_stack_take(enum stack_form form, unsigned padding)
{
    descend(form, padding);
    struct own_stack stack = taken;
    if (!g_steal_pointer(&taken.record))
        g_error("no stack was taken");
    return stack;
}

struct stack_record *own_record_copy(const struct stack_record *record)
{
    return g_memdup2(record, sizeof(*record) + record->size);
}

const struct stack *own_unwind(const struct own_code *code, const struct stack_record *record,
                               struct unwound *unwound)
{
    unwind(unwound, &code->layout,
           &(struct stack_copy){record->registers, record->hijacks, record->bytes, record->size});
    return unwound_stack(unwound, code->catalog);
}
