"""A worker forked from this very process, so that it has closures, custom ops and whatever else cannot be pickled."""

import faulthandler
import gc
import os
import signal
import socket
import threading
import warnings
from multiprocessing.connection import Connection

from . import inside
from .client import MEMORY_LIMIT, Remote


class Forked(Remote):
    def __init__(self) -> None:
        super().__init__((), MEMORY_LIMIT)

    def _start(self, channel: socket.socket) -> int:
        with warnings.catch_warnings():
            # Python warns of forking beside other threads; the child uses none of them.
            warnings.simplefilter("ignore", DeprecationWarning)
            pid = os.fork()
        if pid == 0:
            try:
                self._become_worker(channel)
            finally:
                os._exit(1)
        return pid

    def _become_worker(self, channel: socket.socket) -> None:
        # A collection would write to, and so copy, every page of the parent's objects.
        gc.freeze()
        os.setsid()
        os.close(self._lifeline)
        inside.die_with_parent(self._watched)
        faulthandler.disable()
        for number in (signal.SIGALRM, signal.SIGPROF):
            signal.signal(number, signal.SIG_DFL)
        for descriptor in (1, 2):
            os.dup2(self._output.fileno(), descriptor)

        def work() -> None:
            inside.configure_torch()
            inside.serve(Connection(channel.detach()), self._position)

        # OpenMP's pool belongs to the thread that started it and did not survive the fork; a new thread gets a new one.
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    def _exit_status(self) -> int:
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
