/* The kernel's types, with only the fields that the probes read. CO-RE finds their real offsets at
 * load time, so the build does not depend on the build machine's kernel. */
#pragma once

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef _Bool bool;
enum { false, true };

enum bpf_map_type {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_LRU_HASH = 9,
    BPF_MAP_TYPE_RINGBUF = 27,
};
enum { BPF_ANY, BPF_NOEXIST, BPF_EXIST };
enum { BPF_F_NO_PREALLOC = 1 };
enum { BPF_RB_NO_WAKEUP = 1, BPF_RB_FORCE_WAKEUP = 2 };
enum { BPF_RB_AVAIL_DATA, BPF_RB_RING_SIZE, BPF_RB_CONS_POS, BPF_RB_PROD_POS };

struct bpf_raw_tracepoint_args {
    __u64 args[0];
};

/* Its layout is part of the x86-64 ABI. */
struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags,
        sp, ss;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
    int mnt_flags;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct super_block {
    __u32 s_dev;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
};

struct file {
    unsigned int f_mode;
    struct path f_path;
    struct inode *f_inode;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
};

struct mm_struct {
    int map_count;
    unsigned long start_stack, arg_start, arg_end;
    unsigned long saved_auxv[1];
    unsigned long flags;
    struct file *exe_file;
};

/* Since Linux 6.18 the flags are a bitmap. */
struct mm_struct___bitmap {
    struct {
        unsigned long __mm_flags[1];
    } flags;
};

struct rlimit {
    unsigned long rlim_cur;
};

struct signal_struct {
    atomic_t live;
    int group_exit_code;
    unsigned int flags;
    unsigned long maxrss;
    struct rlimit rlim[16];
    struct mm_struct *oom_mm;
};

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[64];
};

struct return_instance {
    unsigned long func, stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    struct return_instance *return_instances;
};

struct thread_info {
    __u32 status;
};

struct thread_struct {
    unsigned long fsbase, trap_nr, error_code;
};

/* Empty without CONFIG_SCHED_INFO. */
struct sched_info {
    unsigned long long run_delay;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t uid, suid, euid;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    unsigned int in_execve : 1, frozen : 1;
    struct sched_entity se;
    struct mm_struct *mm;
    int exit_code;
    int pid, tgid;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    int *clear_child_tid;
    unsigned long nvcsw;
    __u64 start_time;
    struct sched_info sched_info;
    const struct cred *cred;
    char comm[16];
    struct fs_struct *fs;
    struct files_struct *files;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    struct uprobe_task *utask;
    struct thread_struct thread;
};

/* Before Linux 5.17, a core dump had a flag of its own instead of SIGNAL_GROUP_EXIT. */
struct signal_struct___old {
    struct task_struct *group_exit_task;
};

/* Before Linux 5.14, and so in some vendors' kernels. */
struct task_struct___old {
    long state;
};

struct linux_binprm {
    unsigned int secureexec : 1;
    unsigned int interp_flags;
};

struct seq_file;

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop
