/* The two rings. `events` gives the analysis one order for everything; `notices` tells the helper
 * at once where probes are needed. A full ring drops the record and never blocks the target. */
#pragma once

/* The reader also polls, so it is woken only when this much has gathered. */
#define WAKE_EVERY_BYTES (ring_bytes / 64)

const volatile __u64 ring_bytes;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} notices SEC(".maps");

static __always_inline void count_loss(const struct subject *subject)
{
    __sync_fetch_and_add(&subject->state->lost, 1);
}

static __always_inline __u64 ring_backlog(void)
{
    return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
}

static __always_inline void fill_head(struct record *head, const struct subject *subject, __u32 type,
                                      __u32 stack)
{
    head->time = bpf_ktime_get_ns();
    head->type = type;
    head->pid = subject->pid;
    head->tid = subject->tid;
    head->stack = stack;
    head->lost = subject->state->lost;
}

/* For the rare records that say which processes and files exist. They may use the whole ring. */
static __always_inline void *reserve_vital(void *ring, const struct subject *subject, __u32 type, __u32 stack,
                                           __u64 size)
{
    struct record *head = bpf_ringbuf_reserve(ring, size, 0);

    if (head)
        fill_head(head, subject, type, stack);
    else
        count_loss(subject);
    return head;
}

static __always_inline void *reserve(const struct subject *subject, __u32 type, __u32 stack, __u64 size)
{
    if (ring_backlog() > ring_bytes - ring_bytes / 8) {
        count_loss(subject);
        return NULL;
    }
    return reserve_vital(&events, subject, type, stack, size);
}

static __always_inline void submit(void *record, __u64 size)
{
    const __u64 ring_header = 8;
    __u64 end = bpf_ringbuf_query(&events, BPF_RB_PROD_POS);
    bool crossed = (end & (WAKE_EVERY_BYTES - 1)) < size + ring_header;

    bpf_ringbuf_submit(record, crossed ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* Sends a record that was reserved in `notices` to both readers. */
static __always_inline void submit_to_both(const struct subject *subject, void *record, __u64 size)
{
    if (bpf_ringbuf_output(&events, record, size, BPF_RB_FORCE_WAKEUP))
        count_loss(subject);
    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void notify_helper(const struct subject *subject, __u32 type)
{
    struct record *record = reserve_vital(&notices, subject, type, STACK_NONE, sizeof(*record));

    if (record)
        bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

/* The helper runs this to put a note in order with the events. Returns 0 if the ring took it. */
SEC("raw_tp")
int send_note(struct bpf_raw_tracepoint_args *ctx)
{
    __u32 pid = ctx->args[0];
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    struct note_record note = {
        .head = {.time = bpf_ktime_get_ns(), .type = RECORD_NOTE, .pid = pid, .tid = pid},
        .kind = ctx->args[1],
        .values = {ctx->args[2], ctx->args[3], ctx->args[4], ctx->args[5]},
    };

    if (state)
        note.head.lost = state->lost;
    else if (note.kind == NOTE_LOSS)
        note.kind = NOTE_GONE;
    if (!bpf_ringbuf_output(&events, &note, sizeof(note), BPF_RB_NO_WAKEUP))
        return 0;
    if (state && note.kind != NOTE_LOSS)
        __sync_fetch_and_add(&state->lost, 1);
    return 1;
}
