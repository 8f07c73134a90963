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
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol, TypeVar

import cloudpickle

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


class Remote(ABC):
    """A worker at the other end of a connection. Subclasses say how one is started and how its end is learnt."""

    isolated = True

    def __init__(self, preload: Sequence[str], memory: int) -> None:
        self.preload, self._memory = preload, memory
        self._connection: Connection | None = None
        self._pid = 0
        self._watched, self._lifeline = os.pipe()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._shared = tempfile.TemporaryFile()  # noqa: SIM115
        self._shared.truncate(inside.POSITION.size)
        self._position = mmap.mmap(self._shared.fileno(), inside.POSITION.size)

    @abstractmethod
    def _start(self, channel: socket.socket) -> int:
        """Start a worker that serves `channel`, and give its process id."""

    @abstractmethod
    def _exit_status(self) -> int:
        """Wait for the worker to end."""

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
            status = self._stop()
            raise Died(status, inside.POSITION.unpack(self._position)[0], note, self._last_output()) from None
        except BaseException:
            # Interrupted in mid-job, the worker would later answer the wrong question.
            self._stop()
            raise
        if reply[0] == "error":
            raise JobError(*reply[1])
        return reply[1]  # type: ignore[no-any-return]

    def restart(self, *, bare: bool = False) -> None:
        """Replace the worker with a fresh one. A `bare` one does not import the preloads."""
        self._stop()
        ours, theirs = socket.socketpair()
        with theirs:
            self._pid = self._start(theirs)
        self._output.truncate(0)
        self._connection = Connection(ours.detach())
        if not bare:
            self.call(inside.preload, self.preload)
        self.call(limit_memory, self._memory)

    def close(self) -> None:
        self._stop()
        if not self._output.closed:
            for descriptor in (self._watched, self._lifeline):
                os.close(descriptor)
            for held in (self._output, self._position, self._shared):
                held.close()

    def _stop(self) -> int:
        if self._connection is None:
            return 0
        connection, self._connection = self._connection, None
        # A worker that is already dying keeps the status that it is dying with.
        with contextlib.suppress(ProcessLookupError), connection:
            os.kill(self._pid, signal.SIGKILL)
        return self._exit_status()

    def _last_output(self) -> str:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 1500))
        return self._output.read().decode(errors="replace").strip()


class Worker(Remote):
    """A fork server, started at once, and the worker that it has forked.

    Unless it is `warm`, the server puts off torch's lazy imports, so that a run that needs one worker starts quickly.
    """

    def __init__(self, preload: Sequence[str] = (), memory: int = MEMORY_LIMIT, *, warm: bool = False) -> None:
        super().__init__(preload, memory)
        self._control, theirs = socket.socketpair()
        # The server must find the same modules as this process, however they came to be on its path.
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs:
            descriptors = (theirs.fileno(), self._watched, self._shared.fileno())
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.server", *map(str, descriptors), "0" if warm else "1"],
                pass_fds=descriptors,
                env={**os.environ, "OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": path},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                start_new_session=True,
            )

    def _start(self, channel: socket.socket) -> int:
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._control, [b"f"], [channel.fileno()])
        return self._from_server()

    def _exit_status(self) -> int:
        return self._from_server() if self._server.returncode is None else 0

    def close(self) -> None:
        if self._server.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait()
            self._control.close()
        super().close()

    def _from_server(self) -> int:
        with contextlib.suppress(ConnectionError):
            if data := self._control.recv(inside.POSITION.size, socket.MSG_WAITALL):
                return int(inside.POSITION.unpack(data)[0])
        raise JobError("the worker's server has stopped", self._last_output())


def call_afresh_on_error(worker: Runs, function: Callable[..., T], *arguments: Any) -> T:
    """An op that wrote out of bounds can break our own code later on, so an error in it counts only in a fresh worker."""
    try:
        return worker.call(function, *arguments)
    except JobError:
        worker.restart()
        return worker.call(function, *arguments)


class InProcess:
    """Runs jobs right here, for a debugger. A crash ends the run."""

    isolated = False

    def __init__(self, preload: Sequence[str] = ()) -> None:
        self.preload = preload

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        import torch

        inside.preload(self.preload)
        with inside.configure_torch(), torch.random.fork_rng(), torch.enable_grad():
            return function(*arguments)

    def restart(self, *, bare: bool = False) -> None:
        pass

    def close(self) -> None:
        pass
