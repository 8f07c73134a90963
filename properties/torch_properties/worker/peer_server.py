"""The other side of `--against`, run as a script by another Python. It needs nothing there but torch.

Each connection gets a forked child, which runs source on the tensors that it is sent.
"""

import importlib
import io
import math
import os
import signal
import sys
import threading
import warnings
from multiprocessing.connection import Connection, Listener

import torch

TIME_LIMIT = 20


def serve(connection: Connection) -> None:
    while True:
        source, expression, variables = torch.load(io.BytesIO(connection.recv_bytes()), weights_only=False)
        signal.setitimer(signal.ITIMER_PROF, TIME_LIMIT)
        reply = io.BytesIO()
        try:
            variables |= {"torch": torch, "math": math}
            exec(source, variables)
            torch.save((None, plain(eval(expression, variables))), reply)
        except Exception as error:
            reply = io.BytesIO()
            torch.save((type(error).__name__, None), reply)
        connection.send_bytes(reply.getvalue())


def plain(result: object) -> object:
    if isinstance(result, dict):
        return {key: plain(part) for key, part in result.items()}
    if isinstance(result, tuple | list):
        return [plain(part) for part in result]
    return result.detach().clone() if isinstance(result, torch.Tensor) else result


def end_with_input() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main(address: str, *preload: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    sys.path.append(os.getcwd())
    for module in preload:
        importlib.import_module(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    threading.Thread(target=end_with_input, daemon=True).start()
    with Listener(address) as listener:
        print(f"ready {torch.__version__} ({torch.backends.cpu.get_cpu_capability()})", flush=True)
        while True:
            with listener.accept() as connection:
                if os.fork() == 0:
                    try:
                        serve(connection)
                    finally:
                        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
