/* The kernel side records, and user space judges. Each part below builds on those before it. */
#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* BPF_PROG() declares a context that its body need not use. */
#pragma clang diagnostic ignored "-Wunused-parameter"

#include "bpf/records.h"

#include "bpf/x86.h"

#include "bpf/scope.h"

#include "bpf/ring.h"

#include "bpf/stack.h"

#include "bpf/heap.h"

#include "bpf/calls.h"
#include "bpf/files.h"
#include "bpf/lifecycle.h"
#include "bpf/signals.h"
#include "bpf/syscalls.h"
#include "bpf/threads.h"

/* The kernel lends the helpers that read memory only to programs under a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";
