/* Fault signals: their delivery, and changes of their handlers. */
#pragma once

enum { SIGILL = 4, SIGTRAP = 5, SIGABRT = 6, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11, SIGSYS = 31 };
#define RLIMIT_STACK 3

/* The start of siginfo_t, which is part of the ABI. */
struct signal_info {
    __s32 number, error, code, padding;
    __u64 address;
};

static __always_inline bool is_fault_signal(__u64 number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal, int number, void *kernel_info, struct k_sigaction *action)
{
    struct subject subject;

    if (!is_fault_signal(number) && number != SIGABRT && number != SIGTRAP && number != SIGSYS)
        return 0;
    if (!find_subject(&subject))
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *regs = user_registers(task);
    __u64 handler = (__u64)BPF_CORE_READ(action, sa.sa_handler);
    __u32 stack = stack_at(&subject, regs);
    struct signal_record *record =
        handler ? reserve(&subject, RECORD_SIGNAL, stack, sizeof(*record))
                : reserve_vital(&events, &subject, RECORD_SIGNAL, stack, sizeof(*record));
    struct signal_info info;
    if (!record)
        return 0;
    bpf_probe_read_kernel(&info, sizeof(info), kernel_info);
    record->number = number;
    record->code = info.code;
    record->address = info.address;
    record->handler = handler;
    record->ip = regs->ip;
    record->sp = STACK_POINTER(regs);
    record->tls = THREAD_TLS(task);
    record->main_stack = task->mm->start_stack;
    record->main_stack_limit = BPF_CORE_READ(task, signal, rlim[RLIMIT_STACK].rlim_cur);
    record->own_pid = own_number(task->group_leader);
    read_fault(record, task);
    bpf_get_current_comm(record->comm, sizeof(record->comm));
    submit(record, sizeof(*record));
    return 0;
}

static __always_inline void send_signal_action(const struct subject *subject, const struct pt_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 number = SYSCALL_ARG1(regs);
    __u64 handler;

    if (!is_fault_signal(number) ||
        bpf_probe_read_user(&handler, sizeof(handler), (void *)SYSCALL_ARG2(regs)))
        return;
    struct k_sigaction *action = (void *)BPF_CORE_READ(task, sighand) +
                                 bpf_core_field_offset(struct sighand_struct, action) +
                                 (number - 1) * bpf_core_type_size(struct k_sigaction);
    __u64 old_handler = (__u64)BPF_CORE_READ(action, sa.sa_handler);
    if (old_handler == handler)
        return;
    __u32 stack = stack_at(subject, regs);
    struct signal_action_record *record = reserve(subject, RECORD_SIGNAL_ACTION, stack, sizeof(*record));
    if (!record)
        return;
    record->number = number;
    record->old_handler = old_handler;
    record->new_handler = handler;
    submit(record, sizeof(*record));
}
