"""Squares numbers with PyOpenCL. With the argument "leak", it holds a reference too many to 12 buffers."""

import ctypes
import sys

import numpy as np
import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
source = "kernel void square(global int *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"
square = cl.Program(context, source).build().square
for _ in range(12):
    numbers = np.arange(256, dtype=np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers)
    square(queue, numbers.shape, None, buffer)
    cl.enqueue_copy(queue, numbers, buffer)
    if sys.argv[1:] == ["leak"]:
        ctypes.CDLL("libOpenCL.so.1").clRetainMemObject(ctypes.c_void_p(buffer.int_ptr))
    buffer.release()
print(numbers[12])
