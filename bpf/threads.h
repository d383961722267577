/* Looks at the traced threads without stopping them. */
#pragma once

#define SIGNAL_GROUP_COREDUMP 0x8
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define TASK_FROZEN 0x8000 /* cgroup v2's freezer keeps a flag of its own instead */

static __always_inline __u32 state_of(struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return BPF_CORE_READ((struct task_struct___old *)task, state);
}

static __always_inline bool is_dying(struct task_struct *task)
{
    struct signal_struct *group = task->signal;
    bool marks_dumps_apart = bpf_core_field_exists(((struct signal_struct___old *)group)->group_exit_task);

    return group->flags & (SIGNAL_GROUP_EXIT | (marks_dumps_apart ? SIGNAL_GROUP_COREDUMP : 0));
}

SEC("iter/task")
int sample_threads(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;

    if (!task)
        return 0;
    __u32 pid = pid_of(task);
    const struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    if (!state || state->muted || task->flags & (PF_EXITING | PF_IO_WORKER))
        return 0;

    const struct pt_regs *regs = user_registers(task);
    struct thread_sample sample;
    sample.pid = pid;
    sample.tid = tid_of(task);
    sample.own_tid = own_number(task);
    sample.state = state_of(task) | (BPF_CORE_READ_BITFIELD_PROBED(task, frozen) ? TASK_FROZEN : 0);
    sample.is_dying = is_dying(task);
    sample.unused = 0;
    sample.start_time = task->start_time;
    sample.run_time = task->se.sum_exec_runtime;
    sample.sleeps = task->nvcsw;
    sample.syscall = SYSCALL_NUMBER(regs);
    sample.args[0] = SYSCALL_ARG1(regs);
    sample.args[1] = SYSCALL_ARG2(regs);
    sample.args[2] = SYSCALL_ARG3(regs);
    sample.args[3] = SYSCALL_ARG4(regs);
    sample.tls = THREAD_TLS(task);
    sample.tid_address = (__u64)BPF_CORE_READ(task, clear_child_tid);
    sample.main_stack = task->mm->start_stack;
    read_registers(&sample.registers, regs);
    read_hijacks(sample.hijacks, task);
    bpf_probe_read_kernel(sample.comm, sizeof(sample.comm), task->comm);
    /* Asked last, in this order, so that the sample cannot be from after a privileged exec. */
    if (!is_in_exec(task) && bpf_map_lookup_elem(&processes, &pid))
        bpf_seq_write(ctx->meta->seq, &sample, sizeof(sample));
    return 0;
}
