"""The worker's own side: it runs jobs, and leaves a trail in case it dies in one."""

import fcntl
import importlib
import mmap
import os
import pickle
import resource
import signal
import struct
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from torch_strategies.torch_private import LAZY_MODULES

POSITION = struct.Struct("q")
# A hang that burns no CPU is given this many times the limit by the clock, so that a busy machine raises no alarm.
WALL_FACTOR = 6

_connection: Connection | None = None
_position: mmap.mmap | None = None


def begin(position: int, seconds: float) -> None:
    """Say which case is about to run, and die if it takes longer than `seconds` of CPU time."""
    if _position is not None:
        POSITION.pack_into(_position, 0, position)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, seconds * WALL_FACTOR)


def note(*message: Any) -> None:
    """Leave a message that outlives the worker."""
    if _connection is not None:
        _connection.send(("note", message))


def preload(modules: Sequence[str]) -> None:
    # As under `python -m`, a module in the current folder can be named.
    if modules and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    for module in modules:
        importlib.import_module(module)


def die_with_parent(lifeline: int) -> None:
    """When the pipe's other end closes, SIGIO ends this whole process group, even a worker that is stuck in a kernel."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def warm_up() -> None:
    for module in LAZY_MODULES:
        importlib.import_module(module)


def configure_torch() -> ExitStack:
    """Set what the properties assume. Closing the result puts everything back."""
    import torch

    undo = ExitStack()
    undo.enter_context(warnings.catch_warnings(action="ignore"))
    undo.callback(np.seterr, **np.seterr(all="ignore"))
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(1)
    # The bounds are those of the dtype, so switch off the reduced precisions that accelerators use by default.
    for owner, flag in (
        (torch.backends.cudnn, "allow_tf32"),
        (torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
        (torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    ):
        # Reading or setting one raises if the user has mixed torch's two ways to set precision, or frozen the flags.
        with suppress(RuntimeError):
            before = getattr(owner, flag)
            setattr(owner, flag, False)
            undo.callback(setattr, owner, flag, before)
    return undo


def serve(connection: Connection, position: mmap.mmap) -> None:
    global _connection, _position
    _connection, _position = connection, position
    while True:
        try:
            message = connection.recv_bytes()
        except EOFError:
            os._exit(0)
        try:
            function, arguments = pickle.loads(message)
            reply = ("result", function(*arguments))
        except Exception as error:
            reply = ("error", (f"{type(error).__name__}: {error}", traceback.format_exc()))
        begin(-1, 0)
        connection.send(reply)
