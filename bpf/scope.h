/* Which processes are traced, and under which numbers. */
#pragma once

#define MAX_PID_NAMESPACE_DEPTH 32

/* The inode of gputrace's PID namespace, or 0 for the host's. */
const volatile __u32 pid_namespace;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, struct process_state);
} processes SEC(".maps");

/* The traced thread that a program is running for. */
struct subject {
    __u32 pid, tid;
    struct process_state *state;
};

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
}

/* 0 for a task outside our namespace. Global, so that its loop is verified once. */
__noinline int number_in_our_namespace(__u64 address)
{
    struct pid *pid = (struct pid *)address;
    __u32 deepest = BPF_CORE_READ(pid, level);

    for (__u32 level = 1; level <= MAX_PID_NAMESPACE_DEPTH && level <= deepest; level++) {
        struct upid *upid = upid_at(pid, level);
        if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

static __always_inline __u32 tid_of(struct task_struct *task)
{
    return pid_namespace ? number_in_our_namespace((__u64)BPF_CORE_READ(task, thread_pid)) : task->pid;
}

static __always_inline __u32 pid_of(struct task_struct *task)
{
    return pid_namespace ? number_in_our_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid))
                         : task->tgid;
}

/* The number that the task itself sees. */
static __always_inline __u32 own_number(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, BPF_CORE_READ(pid, level));

    return BPF_CORE_READ(upid, nr);
}

/* Its memory and registers may be the new program's already, before it is known whether that may be traced.
 */
static __always_inline bool is_in_exec(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

static __always_inline bool find_subject_even_if_muted(struct subject *subject)
{
    struct task_struct *task = bpf_get_current_task_btf();

    subject->pid = pid_of(task);
    subject->state = bpf_map_lookup_elem(&processes, &subject->pid);
    if (!subject->state)
        return false;
    subject->tid = tid_of(task);
    return true;
}

static __always_inline bool find_subject(struct subject *subject)
{
    return find_subject_even_if_muted(subject) && !subject->state->muted;
}
