/* The uprobes. The attach cookie selects a call_spec, which says what to read. */
#pragma once

const volatile struct call_spec call_specs[CALL_IDS];

struct pending_key {
    __u64 sp;
    __u32 tid;
    __u32 call_and_library;
};

struct pending_outs {
    __u64 outs[OUT_COUNT];
    __u64 array, array_capacity, array_filled;
};

/* Keyed by sp, so that calls may nest and a longjmp leaves nothing in the way. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct pending_key);
    __type(value, struct pending_outs);
} pending_calls SEC(".maps");

static __always_inline __u64 arg_at(const __u64 *args, __u64 position)
{
    return position ? args[position % ENTRY_ARGS] : 0;
}

static __always_inline __u16 read_span(__u64 *into, const volatile struct span_spec *spec, const __u64 *args)
{
    void *from = (void *)arg_at(args, spec->arg);
    __u64 size = spec->count_arg ? (__u64)(__u32)arg_at(args, spec->count_arg) * 8 : spec->bytes;

    if (!from)
        return 0;
    if (!spec->count_arg && !size) {
        long length = bpf_probe_read_user_str(into, SPAN_BYTES, from);
        return length > 0 ? length : 0;
    }
    barrier_var(size);
    if (size > SPAN_BYTES)
        size = SPAN_BYTES;
    return bpf_probe_read_user(into, size, from) ? 0 : size;
}

static __always_inline void send_array(const struct subject *subject, __u64 sp,
                                       const struct pending_outs *outs, bool is_after)
{
    struct array_record *record = reserve(subject, RECORD_ARRAY, STACK_NONE, sizeof(*record));
    __u64 count = outs->array_capacity;
    __u32 filled;

    if (!record)
        return;
    record->count_is_exact =
        is_after && !bpf_probe_read_user(&filled, sizeof(filled), (void *)outs->array_filled);
    if (record->count_is_exact && filled < count)
        count = filled;
    barrier_var(count);
    if (count > ARRAY_MAX_ENTRIES) {
        count = ARRAY_MAX_ENTRIES;
        if (is_after)
            count_loss(subject);
    }
    bpf_probe_read_user(record->entries, count * 8, (void *)outs->array);
    record->sp = sp;
    record->count = count;
    record->is_after = is_after;
    submit(record, sizeof(*record));
}

static __always_inline void send_refusal(const struct subject *subject, const struct pt_regs *regs,
                                         __u64 cookie)
{
    if (!(__u32)CALL_RESULT(regs))
        return;
    struct return_record *record = reserve(subject, RECORD_REFUSAL, STACK_NONE, sizeof(*record));
    if (!record)
        return;
    record->call = COOKIE_CALL(cookie) % CALL_IDS;
    record->library = COOKIE_LIBRARY(cookie);
    record->sp = STACK_POINTER(regs);
    record->result = CALL_RESULT(regs);
    submit(record, sizeof(*record));
}

static __always_inline bool send_entry(const struct subject *subject, const struct pt_regs *regs,
                                       __u64 cookie, __u32 stack, struct pending_outs *outs,
                                       const __u32 span_room)
{
    const volatile struct call_spec *spec = &call_specs[COOKIE_CALL(cookie) % CALL_IDS];
    const __u64 size = sizeof(struct entry_record) + span_room;
    struct entry_record *record = reserve(subject, RECORD_ENTRY, stack, size);

    if (!record)
        return false;
    record->call = COOKIE_CALL(cookie);
    record->library = COOKIE_LIBRARY(cookie);
    record->sp = STACK_POINTER(regs);
    read_register_args(record->args, regs);
    if (spec->is_allocator)
        bpf_probe_read_user(&record->args[0], 8, (void *)(record->args[1] - 8));
    if (spec->reads_stack_args &&
        bpf_probe_read_user(&record->args[REGISTER_ARGS + 1], (ENTRY_ARGS - REGISTER_ARGS - 1) * 8,
                            (void *)STACK_ARGS(record->sp)))
        count_loss(subject);
    for (__u32 i = 0; i < ENTRY_SPANS; i++)
        record->span_sizes[i] =
            span_room > i * SPAN_BYTES ? read_span(record->spans[i], &spec->spans[i], record->args) : 0;
    for (int i = 0; i < OUT_COUNT; i++)
        outs->outs[i] = arg_at(record->args, spec->outs[i]);
    outs->array = arg_at(record->args, spec->array);
    outs->array_capacity = (__u32)arg_at(record->args, spec->array_capacity);
    outs->array_filled = arg_at(record->args, spec->array_filled);
    submit(record, size);
    return true;
}

/* A probe that was placed for a vfork child also fires in its parent, which shares the memory. */
static __always_inline bool find_caller(struct subject *subject, __u64 cookie)
{
    return find_subject(subject) && subject->pid == COOKIE_PID(cookie);
}

/* Returns whether the call's return has anything to tell. */
static __always_inline bool enter(const struct pt_regs *regs, __u64 cookie)
{
    struct subject subject;

    if (!find_caller(&subject, cookie))
        return false;
    if (COOKIE_CALL(cookie) & CALL_AT_RET) {
        send_refusal(&subject, regs, cookie);
        return false;
    }

    const volatile struct call_spec *spec = &call_specs[COOKIE_CALL(cookie) % CALL_IDS];
    if (spec->is_allocator && !burst_allows_call(&subject))
        return false;
    __u32 stack = spec->skips_stack ? STACK_NONE : stack_at(&subject, regs);
    struct pending_outs outs;
    bool is_sent = spec->spans[1].arg   ? send_entry(&subject, regs, cookie, stack, &outs, 2 * SPAN_BYTES)
                   : spec->spans[0].arg ? send_entry(&subject, regs, cookie, stack, &outs, SPAN_BYTES)
                                        : send_entry(&subject, regs, cookie, stack, &outs, 0);
    if (!is_sent)
        return false;
    if (!(COOKIE_CALL(cookie) & CALL_WITH_RETURN))
        return false;
    if (!(outs.outs[OUT_HANDLE] | outs.outs[OUT_STATUS] | outs.outs[OUT_BYTES] | outs.array))
        return !spec->handle_is_optional;
    if (spec->handle_is_optional && !outs.outs[OUT_HANDLE])
        return false;

    struct pending_key key = {STACK_POINTER(regs), subject.tid, (__u32)cookie};
    bpf_map_update_elem(&pending_calls, &key, &outs, BPF_ANY);
    if (outs.array && !outs.array_filled)
        send_array(&subject, key.sp, &outs, false);
    return true;
}

static __always_inline void leave(const struct pt_regs *regs, __u64 cookie)
{
    struct subject subject;

    if (!find_caller(&subject, cookie))
        return;

    struct pending_key key = {ENTRY_SP_AFTER_RETURN(regs), subject.tid, (__u32)cookie};
    const struct pending_outs *pending = bpf_map_lookup_elem(&pending_calls, &key);
    struct pending_outs outs = {};
    if (pending) {
        outs = *pending;
        bpf_map_delete_elem(&pending_calls, &key);
    }
    if (outs.array)
        send_array(&subject, key.sp, &outs, true);

    struct return_record *record = reserve(&subject, RECORD_RETURN, STACK_NONE, sizeof(*record));
    if (!record)
        return;
    record->call = COOKIE_CALL(cookie);
    record->library = COOKIE_LIBRARY(cookie);
    record->sp = key.sp;
    record->result = CALL_RESULT(regs);
    record->outs_read = 0;
    for (int i = 0; i < OUT_COUNT; i++) {
        record->outs[i] = 0;
        if (outs.outs[i] &&
            !bpf_probe_read_user(&record->outs[i], i == OUT_STATUS ? 4 : 8, (void *)outs.outs[i]))
            record->outs_read |= 1 << i;
    }
    record->dispatch = 0;
    if (call_specs[COOKIE_CALL(cookie) % CALL_IDS].reads_dispatch)
        bpf_probe_read_user(&record->dispatch, sizeof(record->dispatch), (void *)record->result);
    submit(record, sizeof(*record));
}

SEC("uprobe")
int on_entry(struct pt_regs *regs)
{
    enter(regs, bpf_get_attach_cookie(regs));
    return 0;
}

SEC("uretprobe")
int on_return(struct pt_regs *regs)
{
    leave(regs, bpf_get_attach_cookie(regs));
    return 0;
}

/* For calls that need their return, a session probe replaces the two above. It decides on each entry whether
 * to touch the return address, so an enqueue that asks for no event runs without a return probe. */
SEC("uprobe")
int on_call(struct pt_regs *regs)
{
    const int skip_return = 1;
    __u64 cookie = bpf_get_attach_cookie(regs);

    if (INSTRUCTION_POINTER(regs) == bpf_get_func_ip(regs))
        return enter(regs, cookie) ? 0 : skip_return;
    leave(regs, cookie);
    return 0;
}
