/* Names the current user stack: by recognising one that user space already unwound, or else by
 * sending a copy. Nothing is unwound here. */
#pragma once

#define SLOTS_PER_BATCH 16
#define SHORT_COPY_BYTES 2048
#define FARTHEST_STACK_TOP (1ULL << 30)

const volatile __u32 stack_bytes;

/* Keyed by a stack's seed plus the way. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u64);
    __type(value, struct stack_shape);
} shapes SEC(".maps");

/* From the hash of a shape's words to the stack's id. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 65536);
    __type(key, __u64);
    __type(value, __u32);
} known_stacks SEC(".maps");

static __always_inline struct return_instance *first_hijack(struct task_struct *task)
{
    return task->utask ? task->utask->return_instances : NULL;
}

static __always_inline void read_hijacks(struct hijack *into, struct task_struct *task)
{
    struct return_instance *pending = first_hijack(task);

    __builtin_memset(into, 0, MAX_HIJACKS * sizeof(*into));
    for (int i = 0; i < MAX_HIJACKS && pending; i++, pending = pending->next)
        into[i] = (struct hijack){pending->stack, pending->orig_ret_vaddr, pending->func};
}

static __always_inline __u64 seed_of(const struct registers *registers, __u32 pid, __u64 epoch)
{
    struct return_instance *pending = first_hijack(bpf_get_current_task_btf());
    __u64 seed = hash_word(hash_word(hash_word(hash_word(0, pid), epoch), registers->ip), registers->sp);

    for (int i = 0; i < MAX_HIJACKS && pending; i++, pending = pending->next)
        seed = hash_word(hash_word(hash_word(seed, pending->stack), pending->orig_ret_vaddr), pending->func);
    return seed;
}

/* Reading user memory costs far more for each call than for each byte, so the slots that lie in one
 * page are read together. A uprobe's program can be preempted by another on its CPU. */
struct window {
    __u64 is_taken;
    __u64 start, end;
    __u64 sp, last, hash;
    __u64 words[PAGE_BYTES / 8];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct window);
} windows SEC(".maps");

__noinline int move_window(struct window *window, __u64 address)
{
    if (!window)
        return 0;
    __u64 page_end = address | (PAGE_BYTES - 1);
    __u64 size = ((page_end < window->last ? page_end : window->last) - address) % PAGE_BYTES + 1;
    bpf_probe_read_user(window->words, size, (void *)address);
    window->start = address;
    window->end = address + size;
    return 0;
}

/* The slots go in batches, as two short loops are verified much faster than one long one. */
__noinline int hash_slots(const struct stack_shape *shape, struct window *window, __u32 first)
{
    if (!shape || !window)
        return 0;
    __u64 hash = window->hash;
    for (__u32 i = 0; i < SLOTS_PER_BATCH && first + i < shape->count; i++) {
        __u64 slot = shape->slots[(first + i) % SHAPE_MAX_SLOTS];
        __u64 address = window->sp + slot * 8;
        if (address >= window->end)
            move_window(window, address);
        hash = hash_word(hash + slot, window->words[(address - window->start) % PAGE_BYTES / 8]);
    }
    window->hash = hash;
    return 0;
}

/* Returns the stack's id, or STACK_NONE. user/stack/known.c computes the same hash. */
__noinline int match_shape(__u64 key, __u64 sp, __u64 bp)
{
    const __u32 only = 0;
    const struct stack_shape *shape = bpf_map_lookup_elem(&shapes, &key);
    struct window *window = shape ? bpf_map_lookup_elem(&windows, &only) : NULL;

    if (!window || __sync_lock_test_and_set(&window->is_taken, true))
        return STACK_NONE;
    window->sp = sp;
    window->end = 0;
    window->last = sp + shape->slots[(shape->count - 1u) % SHAPE_MAX_SLOTS] * 8ULL + 7;
    window->hash = hash_word(key, shape->uses_bp ? bp : 0);
    for (__u32 first = 0; first < SHAPE_MAX_SLOTS && first < shape->count; first += SLOTS_PER_BATCH)
        hash_slots(shape, window, first);
    __u64 hash = window->hash;
    barrier();
    window->is_taken = false;
    const __u32 *id = bpf_map_lookup_elem(&known_stacks, &hash);
    return id ? *id : STACK_NONE;
}

/* A thread's stack ends below its TLS. Of a fibre's or a signal stack we know no end. */
static __always_inline __u64 bytes_above(__u64 sp)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 to_main_top = task->mm->start_stack - sp;
    __u64 to_thread_top = THREAD_TLS(task) - sp;
    __u64 nearest = to_main_top < to_thread_top ? to_main_top : to_thread_top;

    return nearest < FARTHEST_STACK_TOP && nearest < stack_bytes ? nearest : stack_bytes;
}

/* Page by page, since one that was never touched cannot be read, nor sp after an overflow. */
static __always_inline void copy_pages(__u8 *into, __u64 sp, __u32 size, const __u32 room)
{
    __u32 first = PAGE_BYTES - sp % PAGE_BYTES;

    if (first > size)
        first = size;
    barrier_var(first);
    if (first > PAGE_BYTES)
        return;
    bpf_probe_read_user(into, first, (void *)sp);
    for (__u32 done = 0; done < room && first + done < size; done += PAGE_BYTES)
        bpf_probe_read_user(into + first + done, PAGE_BYTES, (void *)(sp + first + done));
}

struct copy_order {
    __u64 seed;
    __u32 pid, size, shortened;
};

static __always_inline void describe_copy(struct stack_record *copy, const struct registers *registers,
                                          const struct copy_order *order)
{
    struct task_struct *task = bpf_get_current_task_btf();

    copy->head = (struct record){
        .time = bpf_ktime_get_ns(), .type = RECORD_STACK, .pid = order->pid, .tid = tid_of(task)};
    copy->registers = *registers;
    read_hijacks(copy->hijacks, task);
    copy->seed = order->seed;
    copy->size = order->size;
    copy->shortened = order->shortened;
}

/* The ring takes only sizes that are constants. Returns false if the stack is too large for `room`
 * or, unless it is read `by_pages`, has a hole. */
static __always_inline bool send_copy_within(const struct registers *registers,
                                             const struct copy_order *order, int *outcome, const __u32 room,
                                             const bool by_pages)
{
    const __u64 whole = sizeof(struct stack_record) + room + (by_pages ? PAGE_BYTES : 0);
    __u64 size = order->size;

    barrier_var(size);
    if (size > room)
        return false;
    struct stack_record *copy = bpf_ringbuf_reserve(&events, whole, 0);
    if (!copy)
        return true;
    if (by_pages) {
        copy_pages(copy->bytes, registers->sp, size, room);
    } else if (bpf_probe_read_user(copy->bytes, size, (void *)registers->sp)) {
        bpf_ringbuf_discard(copy, BPF_RB_NO_WAKEUP);
        return false;
    }
    describe_copy(copy, registers, order);
    submit(copy, whole);
    *outcome = STACK_JUST_COPIED;
    return true;
}

__noinline int send_copy(const struct registers *registers, const struct copy_order *order)
{
    int outcome = STACK_NONE;

    if (!registers || !order)
        return outcome;
    __u32 size = order->size;
    bool is_sent = size <= 1024   ? send_copy_within(registers, order, &outcome, 1024, false)
                   : size <= 2048 ? send_copy_within(registers, order, &outcome, 2048, false)
                   : size <= 4096 ? send_copy_within(registers, order, &outcome, 4096, false)
                                  : send_copy_within(registers, order, &outcome, 8192, false);
    if (!is_sent && !send_copy_within(registers, order, &outcome, 4 * PAGE_BYTES, true) &&
        !send_copy_within(registers, order, &outcome, 12 * PAGE_BYTES, true) &&
        !send_copy_within(registers, order, &outcome, STACK_MAX_BYTES / 2, true) &&
        stack_bytes > STACK_MAX_BYTES / 2)
        send_copy_within(registers, order, &outcome, STACK_MAX_BYTES, true);
    return outcome;
}

__noinline int name_stack(const struct registers *registers, __u32 pid, __u64 epoch)
{
    if (!registers)
        return STACK_NONE;
    __u64 seed = seed_of(registers, pid, epoch);
    for (__u32 way = 0; way < SHAPE_WAYS; way++) {
        int id = match_shape(seed + way, registers->sp, registers->bp);
        if (id != STACK_NONE)
            return id;
    }

    /* When the reader falls behind, stacks give way before events do. */
    __u64 backlog = ring_backlog();
    struct copy_order order = {seed, pid, bytes_above(registers->sp), false};
    if (backlog > ring_bytes - ring_bytes / 4)
        return STACK_NONE;
    if (backlog > ring_bytes / 2 && order.size > SHORT_COPY_BYTES) {
        order.size = SHORT_COPY_BYTES;
        order.shortened = true;
    }
    return send_copy(registers, &order);
}

static __always_inline __u32 stack_at(const struct subject *subject, const struct pt_regs *regs)
{
    struct registers registers;

    read_registers(&registers, regs);
    return name_stack(&registers, subject->pid, subject->state->epoch);
}

static __always_inline const struct pt_regs *user_registers(struct task_struct *task)
{
    return (const struct pt_regs *)bpf_task_pt_regs(task);
}
