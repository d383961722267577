"""Starts, watches and ends the processes of a test."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

IN_GUEST = "GPUTRACE_GUEST" in os.environ
TIME_SCALE = float(os.environ.get("GPUTRACE_TIME_SCALE", 10 if IN_GUEST else 1))
_started = []


def wait_until(condition, what, seconds=30):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds * TIME_SCALE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005 * TIME_SCALE)
    return result


def environment(extra):
    """The same for whoever runs the tests: no SUDO_UID, NO_COLOR or DEBUGINFOD_URLS gets in."""
    return {
        "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": os.getcwd(),
        "LANG": "C.UTF-8",
        "TERM": "xterm",
        "OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd",
        "POCL_MAX_PTHREAD_COUNT": "2",
        "HWLOC_COMPONENTS": "-opencl,-gl",  # or mpirun looks for devices and X servers
        **{name: str(value) for name, value in (extra or {}).items()},
    }


class Process:
    """A command in a session of its own. Its output goes to files, so it never blocks on a reader."""

    def __init__(self, *argv, env=None, **popen):
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        argv = [str(word) if isinstance(word, int | float) else word for word in argv]
        streams = {"stdin": subprocess.PIPE, "stdout": self._out, "stderr": self._err}
        self._popen = subprocess.Popen(
            argv, env=environment(env), start_new_session=True, bufsize=0, **streams | popen
        )
        self.pid = self._popen.pid
        _started.append(self)

    @staticmethod
    def _read(file):
        return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="surrogateescape")

    @property
    def stdout(self):
        return self._read(self._out)

    @property
    def stderr(self):
        return self._read(self._err)

    @property
    def status(self):
        """The exit code, minus the fatal signal, or None while it runs. Until end(), the PID stays ours."""
        ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ended and (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status)

    def wait(self, seconds=60):
        wait_until(lambda: self.status is not None, f"{self._popen.args} to end", seconds)
        return self

    def reach(self, line):
        """Waits for a line of standard output, such as the name of a checkpoint()."""
        wait_until(lambda: self.status is not None or line in self.stdout.splitlines(), repr(line))
        assert line in self.stdout.splitlines(), f"ended with {self.status} before {line!r}"
        return self

    def resume(self, text="\n"):
        """Lets the program pass its checkpoint()."""
        self._popen.stdin.write(text.encode())
        return self

    def signal(self, number):
        os.kill(self.pid, number)
        return self

    def family(self):
        """The PID and name of each live process that is in this one's session, or is its child."""
        found = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError, FileNotFoundError):
                letter, parent, _, session = stat(pid)[:4]
                if str(self.pid) in (parent, session) and letter != "Z":
                    found[pid] = Path(f"/proc/{pid}/comm").read_text(errors="replace").rstrip("\n")
        return found

    def descendant(self, name):
        return wait_until(lambda: [pid for pid, comm in self.family().items() if comm == name[:15]], name)[0]

    def end(self):
        os.killpg(self.pid, signal.SIGKILL)
        for pid in self.family():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._popen.wait()
        for stream in filter(None, (self._out, self._err, self._popen.stdin)):
            stream.close()
        _started.remove(self)


def run(*argv, **options):
    return Process(*argv, **options).wait()


def end_all():
    """Prints what each process wrote, which pytest shows if the test has failed."""
    for process in list(_started):
        print(f"$ {process._popen.args} -> {process.status}")
        print(f"{process.stdout[-2000:]}{process.stderr[-8000:]}".encode(errors="replace").decode())
        process.end()


def stat(pid):
    """The fields of /proc/PID/stat after the name."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()


def state(pid):
    return stat(pid)[0]


def patched_code(pid, library):
    """The code of the process's mappings of `library` that differs from the file, as probes make it."""
    patched, mapped = [], False
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, rights, offset, _, _, *path = line.split(maxsplit=5)
            if "x" not in rights or not path or library not in Path(path[0]).name:
                continue
            mapped = True
            start, end = (int(address, 16) for address in span.split("-"))
            with open(f"/proc/{pid}/map_files/{start:x}-{end:x}", "rb") as file:
                original = os.pread(file.fileno(), end - start, int(offset, 16))
            loaded = os.pread(memory.fileno(), len(original), start)
            if loaded != original:
                patched.append(loaded)
    assert mapped, f"process {pid} does not map {library}"
    return patched


def is_probed(pid, library):
    return bool(patched_code(pid, library))


def await_probes(pid, library):
    """Waits until probes have appeared in the library, and no more are coming."""

    def settled():
        before = patched_code(pid, library)
        time.sleep(0.2 * TIME_SCALE if before else 0)
        return before and before == patched_code(pid, library)

    wait_until(settled, f"probes in {library}")


def await_no_probes(pid, *libraries):
    """gputrace-helper removes the probes a moment after gputrace has ended."""
    wait_until(lambda: not any(is_probed(pid, name) for name in libraries), "the probes to go", 60)
