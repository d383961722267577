"""Asks ./gputrace-helper for things that gputrace never would. The layouts are in user/helper/protocol.h."""

import errno
import os
import socket
import struct
import subprocess
import sys
import threading

START, LAUNCH, SAMPLE = 0, 1, 6

ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
helper = os.posix_spawn(
    "./gputrace-helper", ["gputrace-helper"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 3)]
)


def ask(request, pid=0, body=b""):
    ours.send(struct.pack("II", request, pid) + body)
    reply, descriptors, _, _ = socket.recv_fds(ours, 1024, 1)
    return errno.errorcode.get(-struct.unpack_from("i", reply)[0], 0), descriptors


assert ask(START, body=struct.pack("16sQ5I4x", sys.argv[1].encode(), 1 << 20, 4096, 16, 16, 0, 0))[0] == 0
with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
    thread = threading.Thread(target=threading.Event().wait, daemon=True)
    thread.start()
    for name, pid in (("own-child", child.pid), ("thread", thread.native_id), ("helper", helper)):
        print(f"{name}={ask(LAUNCH, pid)[0]}")
    samples = os.readlink(f"/proc/self/fd/{ask(SAMPLE)[1][0]}")
    print("samples=" + ("memfd" if samples.startswith("/memfd:") else samples))
