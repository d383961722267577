/* All that the BPF programs know of x86-64. */
#pragma once

#define PAGE_BYTES 4096

enum {
    NR_WRITE = 1,
    NR_MMAP = 9,
    NR_MPROTECT = 10,
    NR_MUNMAP = 11,
    NR_BRK = 12,
    NR_RT_SIGACTION = 13,
    NR_MREMAP = 25,
    NR_MADVISE = 28,
    NR_EXIT = 60,
    NR_SCHED_SETSCHEDULER = 144,
    NR_PRCTL = 157,
    NR_FUTEX = 202,
    NR_SCHED_SETAFFINITY = 203,
    NR_SECCOMP = 317,
    NR_PKEY_MPROTECT = 329,
};

#define SYSCALL_NUMBER(regs) ((long)(regs)->orig_ax)
#define SYSCALL_ARG1(regs) ((regs)->di)
#define SYSCALL_ARG2(regs) ((regs)->si)
#define SYSCALL_ARG3(regs) ((regs)->dx)
#define SYSCALL_ARG4(regs) ((regs)->r10)
#define SYSCALL_ARG5(regs) ((regs)->r8)
#define SYSCALL_ARG6(regs) ((regs)->r9)

#define REGISTER_ARGS 6
#define INSTRUCTION_POINTER(regs) ((regs)->ip)
#define STACK_POINTER(regs) ((regs)->sp)
#define CALL_RESULT(regs) ((regs)->ax)
#define STACK_ARGS(sp) ((sp) + 8)
#define ENTRY_SP_AFTER_RETURN(regs) ((regs)->sp - 8)
#define THREAD_TLS(task) ((task)->thread.fsbase)

/* The 32-bit system calls have other numbers. */
static __always_inline bool in_compat_syscall(struct task_struct *task)
{
    const __u32 ts_compat = 2;
    return task->thread_info.status & ts_compat;
}

static __always_inline void read_registers(struct registers *into, const struct pt_regs *regs)
{
    into->ip = regs->ip;
    into->sp = regs->sp;
    into->bp = regs->bp;
    into->bx = regs->bx;
    into->r12 = regs->r12;
    into->r13 = regs->r13;
    into->r14 = regs->r14;
    into->r15 = regs->r15;
}

static __always_inline void read_register_args(__u64 *args, const struct pt_regs *regs)
{
    args[0] = regs->ax;
    args[1] = regs->di;
    args[2] = regs->si;
    args[3] = regs->dx;
    args[4] = regs->cx;
    args[5] = regs->r8;
    args[6] = regs->r9;
}

static __always_inline void read_fault(struct signal_record *into, struct task_struct *task)
{
    into->trap = task->thread.trap_nr;
    into->error_code = task->thread.error_code;
}
