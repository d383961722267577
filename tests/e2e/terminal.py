"""A pseudo-terminal to run a command on."""

import fcntl
import os
import select
import struct
import termios

from processes import Process, wait_until


class Terminal:
    def __init__(self, *argv, env=None, rows=24, columns=80):
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self._screen = b""
        # A session leader gains a controlling terminal by opening one.
        take_terminal = ("sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(slave))
        self.process = Process(*take_terminal, *argv, env=env)
        self._slave = slave

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(repr(self.screen))
        os.close(self._master)
        os.close(self._slave)

    @property
    def screen(self):
        while select.select([self._master], [], [], 0)[0]:
            self._screen += os.read(self._master, 65536)
        return self._screen.decode(errors="replace")

    def type(self, keys):
        os.write(self._master, keys.encode())

    def await_text(self, text):
        wait_until(lambda: text in self.screen, f"{text!r} on the terminal")
