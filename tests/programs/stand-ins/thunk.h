/* A stand-in for libhsakmt.so.1, ROCm's interface to the kernel, so that the real HSA and HIP runtimes work
 * without /dev/kfd. It has a CPU node and, if built with THUNK_GPU=1, a gfx900 whose kernels compute nothing.
 */
#pragma once

#include <hsakmt.h>

#define SUCCESS HSAKMT_STATUS_SUCCESS

/* Waiters check their signals again, so waking too many is harmless. */
void thunk_wake_all(void);

/* For tests: tells the runtime that the GPU touched this page, which is not mapped. */
void hsaKmtStandInMemoryFault(const void *address);
