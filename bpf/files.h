/* Says which file was mapped as code, while the process is sure to be there. */
#pragma once

#define MAX_PATH_STEPS 48

/* Set by the exporter: the helper also hears of the code that other processes map. */
bool discovering;

/* Files that the helper has found to be no GPU runtime. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, __u8);
} ignored_files SEC(".maps");

static __always_inline struct file *file_of_descriptor(__u32 fd)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = NULL;

    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
    return file;
}

/* Walks up to the process's root folder. bpf_d_path() is not allowed in tracepoints. */
static __always_inline void read_path(struct mapping_record *record, struct file *file)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct dentry *root = BPF_CORE_READ(task, fs, root.dentry);
    void *root_mount = BPF_CORE_READ(task, fs, root.mnt);
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct vfsmount *volume = BPF_CORE_READ(file, f_path.mnt);
    volatile __u16 *used = &record->path_bytes; /* kept in memory, where the verifier does not follow it */

    *used = 0;
    for (int step = 0; step < MAX_PATH_STEPS && (dentry != root || volume != root_mount); step++) {
        if (dentry == BPF_CORE_READ(volume, mnt_root)) {
            struct mount *mount = (void *)volume - bpf_core_field_offset(struct mount, mnt);
            struct mount *outer = BPF_CORE_READ(mount, mnt_parent);
            if (outer == mount)
                return;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            volume = (void *)outer + bpf_core_field_offset(struct mount, mnt);
            continue;
        }
        __u64 at = *used;
        barrier_var(at);
        if (at >= MAPPING_PATH_BYTES)
            return;
        long length =
            bpf_probe_read_kernel_str(&record->path[at], NAME_BYTES, BPF_CORE_READ(dentry, d_name.name));
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (length <= 0)
            return;
        *used = at + length;
        if (parent == dentry)
            return;
        dentry = parent;
    }
}

/* A `length` of 0 stands for the program that exec mapped. */
__noinline int send_mapping(__u64 file_address, __u64 start, __u64 length, __u64 offset)
{
    struct file *file = (struct file *)file_address;
    struct process_state of_stranger = {};
    struct subject subject = {};
    bool is_traced = find_subject(&subject);

    if (!is_traced) {
        __u64 hash =
            mapped_file_hash(BPF_CORE_READ(file, f_inode, i_sb, s_dev), BPF_CORE_READ(file, f_inode, i_ino),
                             BPF_CORE_READ(file, f_inode, i_size));
        if (!discovering || !subject.pid || bpf_map_lookup_elem(&ignored_files, &hash))
            return 0;
        subject.state = &of_stranger;
    }
    subject.state->epoch = bpf_ktime_get_ns();
    struct mapping_record *record =
        reserve_vital(&notices, &subject, RECORD_MAPPING, STACK_NONE, sizeof(*record));
    if (!record)
        return 0;
    record->start = start;
    record->length = length;
    record->offset = offset;
    record->is_program = !length;
    record->inode = BPF_CORE_READ(file, f_inode, i_ino);
    record->size = BPF_CORE_READ(file, f_inode, i_size);
    record->device = BPF_CORE_READ(file, f_inode, i_sb, s_dev);
    read_path(record, file);
    if (is_traced)
        submit_to_both(&subject, record, sizeof(*record));
    else
        bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    return 0;
}
