"""A process with torch loaded, which forks a fresh worker whenever it is asked. Run as a module by `Worker`."""

import contextlib
import gc
import mmap
import os
import socket
import sys
from multiprocessing.connection import Connection

from .inside import POSITION, configure_torch, die_with_parent, serve, warm_up


def main(control_fd: int, lifeline: int, position_fd: int, cold_forks: int) -> None:
    die_with_parent(lifeline)
    control, position = socket.socket(fileno=control_fd), mmap.mmap(position_fd, POSITION.size)
    gc.disable()
    configure_torch()
    from torch_strategies.catalog import catalog

    catalog()
    for forks in range(sys.maxsize):
        _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not descriptors:
            return
        if forks == cold_forks:
            warm_up()
        gc.freeze()
        if (pid := os.fork()) == 0:
            control.close()
            gc.set_threshold(20_000)
            gc.enable()
            serve(Connection(descriptors[0]), position)
        os.close(descriptors[0])
        with contextlib.suppress(BrokenPipeError):
            control.sendall(POSITION.pack(pid))
            control.sendall(POSITION.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    os._exit(0)
