"""Running a function in the worker, and learning how it died if it did."""

import contextlib
import mmap
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol, TypeVar

import cloudpickle
import numpy as np

from . import inside

T = TypeVar("T")
MEMORY_LIMIT = 4 << 30
_TIMEOUTS = (-signal.SIGPROF, -signal.SIGALRM)


class Died(Exception):
    """The worker ended during a job. `position` and `note` are the last that it left."""

    def __init__(self, status: int, position: int, note: Any, output: str) -> None:
        self.timed_out = status in _TIMEOUTS
        self.cause = (
            "a hang" if self.timed_out else signal.Signals(-status).name if status < 0 else f"exit status {status}"
        )
        self.position, self.note, self.output = position, note, output
        super().__init__(f"the worker died of {self.cause}\n{output}".strip())


class JobError(Exception):
    """A job raised outside the code under test."""

    def __init__(self, summary: str, trace: str) -> None:
        super().__init__(trace)
        self.summary = summary


class Runs(Protocol):
    """Somewhere to run jobs."""

    preload: Sequence[str]
    isolated: bool

    def call(self, function: Callable[..., T], *arguments: Any) -> T: ...

    def restart(self, *, bare: bool = False) -> None: ...

    def close(self) -> None: ...


def limit_memory(extra: int) -> None:
    """Let the address space grow by only `extra` bytes. Accelerators map far more than they use, so not with one."""
    import torch

    statm = Path("/proc/self/statm")
    if statm.exists() and torch.accelerator.current_accelerator(check_available=True) is None:
        used = int(statm.read_text().split()[0]) * mmap.PAGESIZE
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (used + extra if hard < 0 else min(used + extra, hard), hard))


class Worker:
    """A fork server, started at once, and the worker that it has forked. `python` may be another environment's."""

    isolated = True

    def __init__(
        self,
        preload: Sequence[str] = (),
        memory: int = MEMORY_LIMIT,
        environment: Mapping[str, str] = {},
        python: str = sys.executable,
    ) -> None:
        self.preload, self._memory = preload, memory
        self._connection: Connection | None = None
        self._pid = 0
        self._control, theirs = socket.socketpair()
        watched, self._lifeline = os.pipe()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(inside.POSITION.size)
            self._position = mmap.mmap(shared.fileno(), inside.POSITION.size)
            descriptors = (theirs.fileno(), watched, shared.fileno())
            path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))} if python == sys.executable else {}
            threads = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
            self._server = subprocess.Popen(
                [python, "-m", f"{__package__}.server", *map(str, descriptors)],
                pass_fds=descriptors,
                env={**os.environ, **threads, **path, **environment},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                start_new_session=True,
            )
        os.close(watched)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """The result of `function(*arguments)` in the worker. Raises `Died` or `JobError`."""
        if self._connection is None:
            self.restart()
        assert self._connection is not None
        note = None
        try:
            self._connection.send_bytes(cloudpickle.dumps((function, arguments)))
            while (reply := self._connection.recv())[0] == "note":
                note = reply[1]
        except (EOFError, ConnectionError):
            status = self._reap()
            raise Died(status, inside.POSITION.unpack(self._position)[0], note, self._last_output()) from None
        if reply[0] == "error":
            raise JobError(*reply[1])
        return reply[1]  # type: ignore[no-any-return]

    def restart(self, *, bare: bool = False) -> None:
        """Replace the worker with a fresh one. A `bare` one does not import the preloads."""
        if self._connection is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._reap()
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(ConnectionError):
            socket.send_fds(self._control, [b"f"], [theirs.fileno()])
        self._pid = self._from_server()
        self._output.truncate(0)
        self._connection = Connection(ours.detach())
        if not bare:
            self.call(inside.preload, self.preload)
        self.call(limit_memory, self._memory)

    def close(self) -> None:
        if self._server.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait()
            os.close(self._lifeline)
            for resource_ in (self._control, self._output, self._position, self._connection):
                if resource_ is not None:
                    resource_.close()

    def _reap(self) -> int:
        assert self._connection is not None
        self._connection.close()
        self._connection = None
        return self._from_server()

    def _from_server(self) -> int:
        with contextlib.suppress(ConnectionError):
            if data := self._control.recv(inside.POSITION.size, socket.MSG_WAITALL):
                return int(inside.POSITION.unpack(data)[0])
        raise JobError("the worker's server has stopped", self._last_output())

    def _last_output(self) -> str:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 1500))
        return self._output.read().decode(errors="replace").strip()


class InProcess:
    """Runs jobs right here, for a debugger. A crash ends the run."""

    isolated = False

    def __init__(self, preload: Sequence[str] = ()) -> None:
        self.preload = preload

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        import torch

        inside.preload(self.preload)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"), torch.random.fork_rng(devices=[]):
                warnings.simplefilter("ignore")
                return function(*arguments)
        finally:
            torch.set_num_threads(threads)

    def restart(self, *, bare: bool = False) -> None:
        pass

    def close(self) -> None:
        pass
