/* The start and end of threads and processes, as the kernel sees them. */
#pragma once

#define SIGNAL_GROUP_EXIT 4
#define BINPRM_FLAGS_ENFORCE_NONDUMP 1

/* The user has capabilities only through the helper, and may not follow a privileged exec. */
const volatile bool caller_is_unprivileged;

static __always_inline void send_thread_record(const struct subject *subject, __u32 type, __u32 child,
                                               __u64 tls, __u64 tid_address)
{
    struct thread_record *record = reserve(subject, type, STACK_NONE, sizeof(*record));

    if (!record)
        return;
    record->child = child;
    record->tls = tls;
    record->tid_address = tid_address;
    submit(record, sizeof(*record));
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    struct subject subject;

    if (!find_subject(&subject)) {
        /* A process that was added as it exited has left its number behind, for a stranger to get. */
        __u32 reused = tid_of(child);
        if (bpf_map_lookup_elem(&processes, &reused))
            bpf_map_delete_elem(&processes, &reused);
        return 0;
    }
    __u32 child_id = tid_of(child);
    if (child->tgid == parent->tgid) {
        send_thread_record(&subject, RECORD_THREAD_START, child_id, THREAD_TLS(child),
                           (__u64)BPF_CORE_READ(child, clear_child_tid));
        return 0;
    }

    __u32 stack = stack_at(&subject, user_registers(parent));
    struct fork_record *record = reserve_vital(&notices, &subject, RECORD_FORK, stack, sizeof(*record));
    if (!record)
        return 0;
    struct process_state state = {.epoch = record->head.time};
    record->child = child_id;
    record->shares_memory = BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm);
    record->untraced = bpf_map_update_elem(&processes, &child_id, &state, BPF_ANY) != 0;
    submit_to_both(&subject, record, sizeof(*record));
    return 0;
}

static __always_inline void read_arguments(struct exec_record *record, struct mm_struct *memory)
{
    __u64 size = memory->arg_end - memory->arg_start;

    barrier_var(size);
    if (size > EXEC_ARG_BYTES)
        size = EXEC_ARG_BYTES;
    if (!bpf_probe_read_user(record->args, size, (void *)memory->arg_start))
        record->arg_bytes = size;
    bpf_probe_read_kernel(record->auxv, sizeof(record->auxv), memory->saved_auxv);
}

static __always_inline __u32 single_user(struct task_struct *task)
{
    const struct cred *ids = BPF_CORE_READ(task, cred);
    __u32 real = BPF_CORE_READ(ids, uid.val);

    return real == BPF_CORE_READ(ids, euid.val) && real == BPF_CORE_READ(ids, suid.val) ? real
                                                                                        : NO_SINGLE_USER;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid, struct linux_binprm *program)
{
    struct subject subject;

    if (!find_subject_even_if_muted(&subject)) {
        if (discovering)
            send_mapping((__u64)BPF_CORE_READ(task, mm, exe_file), 0, 0, 0);
        return 0;
    }
    bool privileged = caller_is_unprivileged && (BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) ||
                                                 program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP);
    struct exec_record *record = NULL;
    if (!subject.state->muted)
        record = reserve_vital(&notices, &subject, RECORD_EXEC, STACK_NONE, sizeof(*record));
    if (record) {
        record->by_other_thread = old_tid != task->pid;
        record->privileged = privileged;
        record->user = single_user(task);
        record->arg_bytes = 0;
        __builtin_memset(record->auxv, 0, sizeof(record->auxv));
        if (!privileged)
            read_arguments(record, task->mm);
        submit_to_both(&subject, record, sizeof(*record));
    }
    if (privileged)
        bpf_map_delete_elem(&processes, &subject.pid);
    else
        send_mapping((__u64)BPF_CORE_READ(task, mm, exe_file), 0, 0, 0);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    struct signal_struct *group = task->signal;
    struct subject subject;

    if (!find_subject_even_if_muted(&subject) || group->live.counter)
        return 0;

    /* Two threads can both see that none is left. The one that deletes the entry speaks. */
    struct process_state last = *subject.state;
    subject.state = &last;
    if (bpf_map_delete_elem(&processes, &subject.pid) || last.muted)
        return 0;
    struct exit_record record = {
        .status = group->flags & SIGNAL_GROUP_EXIT ? group->group_exit_code : task->group_leader->exit_code,
        .out_of_memory = group->oom_mm != NULL,
        .peak_resident_pages = group->maxrss,
    };
    fill_head(&record.head, &subject, RECORD_EXIT, STACK_NONE);
    bpf_ringbuf_output(&events, &record, sizeof(record), BPF_RB_FORCE_WAKEUP);
    bpf_ringbuf_output(&notices, &record, sizeof(record), BPF_RB_FORCE_WAKEUP);
    return 0;
}
