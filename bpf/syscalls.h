/* System calls. These programs run for every call on the host, so the number is tested first. */
#pragma once

#define STDERR_FILENO 2
#define ETIMEDOUT 110
#define MAX_ERRNO 4095
#define PROT_EXEC 4
#define MAP_SHARED 1
#define MAP_ANONYMOUS 0x20
#define MADV_DONTNEED 4
#define MADV_FREE 8
#define FUTEX_PRIVATE_FLAG 128
#define PR_SET_SECCOMP 22
#define FMODE_WRITE 2
#define MNT_NOEXEC 4
#define MMF_HAS_MDWE 28
#define S_IFMT 0170000
#define S_IFREG 0100000

/* Threads inside mprotect. A call that seccomp refuses exits without having entered. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, __u8);
} in_mprotect SEC(".maps");

static __always_inline bool find_syscall_subject(struct subject *subject)
{
    return find_subject(subject) && !in_compat_syscall(bpf_get_current_task_btf());
}

static __always_inline void send_memory_call(const struct subject *subject, const struct pt_regs *regs,
                                             __u16 call, __u16 facts, long result)
{
    __u32 stack = stack_at(subject, regs);
    struct memory_record *record = reserve(subject, RECORD_MEMORY_CALL, stack, sizeof(*record));

    if (!record)
        return;
    record->call = call;
    record->facts = facts;
    record->map_count = bpf_get_current_task_btf()->mm->map_count;
    record->args[0] = SYSCALL_ARG1(regs);
    record->args[1] = SYSCALL_ARG2(regs);
    record->args[2] = SYSCALL_ARG3(regs);
    record->args[3] = SYSCALL_ARG4(regs);
    record->result = result;
    submit(record, sizeof(*record));
}

static __always_inline __u16 protection_facts(const struct subject *subject)
{
    struct mm_struct *memory = bpf_get_current_task_btf()->mm;
    struct mm_struct___bitmap *newer = (void *)memory;
    __u64 flags = bpf_core_field_exists(newer->flags.__mm_flags) ? BPF_CORE_READ(newer, flags.__mm_flags[0])
                                                                 : BPF_CORE_READ(memory, flags);
    __u16 facts = flags >> MMF_HAS_MDWE & 1 ? MEMORY_DENIES_WRITE_EXECUTE : 0;

    return bpf_map_delete_elem(&in_mprotect, &subject->tid) ? facts | MEMORY_REFUSED_BY_SECCOMP : facts;
}

static __always_inline __u16 file_facts(struct file *file, __u64 flags)
{
    __u16 facts = MEMORY_OF_FILE;

    if (flags & MAP_SHARED && !(BPF_CORE_READ(file, f_mode) & FMODE_WRITE))
        facts |= MEMORY_SHARED_READ_ONLY;
    if (BPF_CORE_READ(file, f_path.mnt, mnt_flags) & MNT_NOEXEC)
        facts |= MEMORY_ON_NOEXEC_MOUNT;
    return facts;
}

/* Returns the file that was mapped, if any. */
static __always_inline struct file *send_if_code(const struct pt_regs *regs, long result)
{
    struct file *file = SYSCALL_ARG4(regs) & MAP_ANONYMOUS ? NULL : file_of_descriptor(SYSCALL_ARG5(regs));

    if (file && SYSCALL_ARG3(regs) & PROT_EXEC && (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFREG)
        send_mapping((__u64)file, result, SYSCALL_ARG2(regs), SYSCALL_ARG6(regs));
    return file;
}

static __always_inline void after_mmap(const struct subject *subject, const struct pt_regs *regs, long result)
{
    /* The helper hears first: it has a race to win. */
    struct file *file = send_if_code(regs, result);

    send_memory_call(subject, regs, MEMORY_MAP, file ? file_facts(file, SYSCALL_ARG4(regs)) : 0, result);
}

static __always_inline void send_if_gpu_fault(const struct subject *subject, const struct pt_regs *regs)
{
    char start[sizeof(GPU_FAULT_PREFIX) - 1];

    if (SYSCALL_ARG3(regs) < sizeof(start) ||
        bpf_probe_read_user(start, sizeof(start), (void *)SYSCALL_ARG2(regs)))
        return;
    for (unsigned i = 0; i < sizeof(start); i++)
        if (start[i] != GPU_FAULT_PREFIX[i])
            return;
    __u32 stack = stack_at(subject, regs);
    struct gpu_fault_record *record = reserve(subject, RECORD_GPU_FAULT, stack, sizeof(*record));
    if (!record)
        return;
    bpf_probe_read_user_str(record->text, sizeof(record->text), (void *)SYSCALL_ARG2(regs));
    submit(record, sizeof(*record));
}

/* What frees an address is sent on entry, so that it comes before any reuse by another thread. */
SEC("tp_btf/sys_enter")
int BPF_PROG(on_syscall_entry, const struct pt_regs *regs, long number)
{
    const __u8 present = 1;
    struct subject subject;

    if (number != NR_MUNMAP && number != NR_EXIT && number != NR_MPROTECT && number != NR_PKEY_MPROTECT &&
        number != NR_RT_SIGACTION && (number != NR_WRITE || SYSCALL_ARG1(regs) != STDERR_FILENO))
        return 0;
    if (!find_syscall_subject(&subject))
        return 0;

    if (number == NR_MUNMAP) {
        send_memory_call(&subject, regs, MEMORY_UNMAP, 0, 0);
    } else if (number == NR_WRITE) {
        send_if_gpu_fault(&subject, regs);
    } else if (number == NR_RT_SIGACTION) {
        send_signal_action(&subject, regs);
    } else if (number == NR_EXIT) {
        /* Unlike sched_process_exit, this is before a joiner wakes, and spares threads that are killed. */
        send_thread_record(&subject, RECORD_THREAD_EXIT, 0, 0, 0);
        if (subject.tid == subject.pid)
            notify_helper(&subject, RECORD_LEADER_EXIT);
    } else {
        bpf_map_update_elem(&in_mprotect, &subject.tid, &present, BPF_ANY);
    }
    return 0;
}

static __always_inline bool covers_sample(const struct pt_regs *regs)
{
    return -SYSCALL_ARG1(regs) % TOUCH_SAMPLE_BYTES < SYSCALL_ARG2(regs);
}

static __always_inline bool is_wanted_exit(const struct pt_regs *regs, long number, long result)
{
    bool failed = (unsigned long)result >= (unsigned long)-MAX_ERRNO;

    switch (number) {
    case NR_MPROTECT:
    case NR_PKEY_MPROTECT:
        return true;
    case NR_MMAP:
    case NR_MREMAP:
    case NR_BRK:
    case NR_SECCOMP:
        return !failed;
    case NR_MADVISE:
        return !failed && (SYSCALL_ARG3(regs) == MADV_DONTNEED || SYSCALL_ARG3(regs) == MADV_FREE) &&
               covers_sample(regs);
    case NR_PRCTL:
        return !failed && SYSCALL_ARG1(regs) == PR_SET_SECCOMP;
    case NR_FUTEX: /* joins wait on a shared futex, and little else does */
        return result == -ETIMEDOUT && !(SYSCALL_ARG2(regs) & FUTEX_PRIVATE_FLAG);
    case NR_SCHED_SETAFFINITY: /* pthread_create takes back a thread that it cannot set up */
    case NR_SCHED_SETSCHEDULER:
        return failed;
    default:
        return false;
    }
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_syscall_exit, const struct pt_regs *regs, long result)
{
    long number = SYSCALL_NUMBER(regs);
    struct subject subject;

    if (!is_wanted_exit(regs, number, result))
        return 0;
    if (!find_syscall_subject(&subject)) {
        if (discovering && number == NR_MMAP)
            send_if_code(regs, result);
        return 0;
    }

    if (number == NR_MMAP)
        after_mmap(&subject, regs, result);
    else if (number == NR_MREMAP || number == NR_BRK)
        send_memory_call(&subject, regs, number == NR_BRK ? MEMORY_BREAK : MEMORY_REMAP, 0, result);
    else if (number == NR_MPROTECT || number == NR_PKEY_MPROTECT)
        send_memory_call(&subject, regs, number == NR_MPROTECT ? MEMORY_PROTECT : MEMORY_PKEY_PROTECT,
                         protection_facts(&subject), result);
    else if (number == NR_MADVISE)
        send_range(&subject, RECORD_DISCARD, STACK_NONE, SYSCALL_ARG1(regs), SYSCALL_ARG2(regs));
    else if (number == NR_FUTEX)
        send_thread_record(&subject, RECORD_WAIT_TIMEOUT, 0, 0, SYSCALL_ARG1(regs));
    else if (number == NR_SECCOMP || number == NR_PRCTL)
        notify_helper(&subject, RECORD_SECCOMP);
    else
        send_thread_record(&subject, RECORD_THREAD_SETUP_FAILED, 0, 0, 0);
    return 0;
}
