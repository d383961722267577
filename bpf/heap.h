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

/* Once the budget is spent, calls are only counted, until the helper has taken the probes away. */
static __always_inline bool burst_allows_call(const struct subject *subject)
{
    struct burst *burst = bpf_map_lookup_elem(&bursts, &subject->pid);

    if (!burst)
        return true;
    __sync_fetch_and_add(&burst->calls, 1);
    if (burst->spent)
        return false;
    /* What a quiet stretch has earned does not add up to a long stall later. */
    __u64 earned = (bpf_ktime_get_ns() - burst->start) / BURST_NS_PER_CALL;
    if (burst->calls < earned)
        burst->calls = earned;
    if (burst->calls <= earned + BURST_CALLS)
        return true;
    burst->spent = true;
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
