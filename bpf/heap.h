/* Host memory: sampled page faults, and the budget of a burst of allocator probes. */
#pragma once

#define FAULT_IS_WRITE 2
#define USER_ADDRESS_LIMIT (1ULL << 56)

/* A process with no entry here has its allocator tracked exactly. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, __u32);
    __type(value, struct burst);
} bursts SEC(".maps");

static __always_inline void send_range(const struct subject *subject, __u32 type, __u32 stack, __u64 start,
                                       __u64 length)
{
    struct range_record *record = reserve(subject, type, stack, sizeof(*record));

    if (!record)
        return;
    record->start = start;
    record->length = length;
    submit(record, sizeof(*record));
}

/* Time that the thread spent waiting for a CPU is no pause. */
static __always_inline __u64 pause_before_call(struct burst *burst, __u32 tid, __u64 now)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    __u64 run_delay = bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
    __u64 since = burst->last_call + (tid == burst->last_tid ? run_delay - burst->run_delay : 0);

    burst->last_call = now;
    burst->last_tid = tid;
    burst->run_delay = run_delay;
    return now > since ? now - since : 0;
}

/* A round also has short stalls in it, on a lock or a page fault. */
static __always_inline bool is_within_round(struct burst *burst, __u64 pause)
{
    if (pause > burst->longest_pause)
        burst->longest_pause = pause;
    if (burst->longest_pause < BURST_LEAST_PAUSE_NS)
        return false;
    return pause < BURST_LEAST_PAUSE_NS || (pause < burst->longest_pause / 2 && pause < BURST_SURE_PAUSE_NS);
}

/* Once the budget is spent, calls are only counted, until the helper has taken the probes away. */
static __always_inline bool burst_allows_call(const struct subject *subject)
{
    struct burst *burst = bpf_map_lookup_elem(&bursts, &subject->pid);

    if (!burst)
        return true;
    __sync_fetch_and_add(&burst->calls, 1);
    if (burst->state != BURST_OPEN)
        return false;
    __u64 now = bpf_ktime_get_ns();
    bool runs_on = is_within_round(burst, pause_before_call(burst, subject->tid, now)) && burst->may_be_long;
    /* What a quiet stretch has earned does not add up to a long stall later. */
    __u64 earned = (now - burst->start) / BURST_NS_PER_CALL;
    if (burst->calls < earned)
        burst->calls = earned;
    if (burst->calls <= earned + (runs_on ? BURST_LONG_CALLS : BURST_CALLS))
        return true;
    burst->state = runs_on ? BURST_OVERRAN : BURST_SPENT;
    notify_helper(subject, RECORD_BURST_SPENT);
    return false;
}

/* Sampling by address meets the same pages again, so a sample can be taken back when its page goes.
 * This runs for every fault on the host, so the address is tested first. */
static __always_inline void sample_fault(unsigned long address, unsigned long error_code)
{
    struct subject subject;

    if (address % TOUCH_SAMPLE_BYTES >= PAGE_BYTES || !(error_code & FAULT_IS_WRITE) ||
        address >= USER_ADDRESS_LIMIT)
        return;
    if (!find_subject(&subject) || is_in_exec(bpf_get_current_task_btf()))
        return;
    __u32 stack = stack_at(&subject, user_registers(bpf_get_current_task_btf()));
    send_range(&subject, RECORD_TOUCH, stack, address, TOUCH_SAMPLE_BYTES);
}

SEC("tp_btf/page_fault_user")
int BPF_PROG(on_user_fault, unsigned long address, struct pt_regs *regs, unsigned long error_code)
{
    sample_fault(address, error_code);
    return 0;
}

/* As when read(2) fills a new buffer. */
SEC("tp_btf/page_fault_kernel")
int BPF_PROG(on_kernel_fault, unsigned long address, struct pt_regs *regs, unsigned long error_code)
{
    sample_fault(address, error_code);
    return 0;
}
