"""Uses OpenCL in a worker that is started by the method in the first argument."""

import multiprocessing
import os
import sys

import pyopencl


def work():
    print("forked", flush=True)
    os.read(0, 1)
    pyopencl.Buffer(pyopencl.Context(DEVICES), pyopencl.mem_flags.READ_WRITE, 1024)


DEVICES = pyopencl.get_platforms()[0].get_devices()

if __name__ == "__main__":
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)
