"""A line now and then, during a long run, that says how much is left."""

import os
import threading
import time

from tqdm import tqdm

from .ledger import Ledger

INTERVAL = 30


class Progress(threading.Thread):
    def __init__(self, ledger: Ledger, tests: int) -> None:
        super().__init__(daemon=True)
        self._ledger, self._tests, self.finished = ledger, tests, threading.Event()
        # pytest captures the standard descriptors while a test runs.
        self._terminal = os.dup(2)

    def line(self, elapsed: float) -> str:
        done, budget = self._ledger.tests, self._ledger.plan.budget
        left = max(budget - elapsed, 0) if budget else elapsed * (self._tests - done) / max(done, 1)
        times = f"{tqdm.format_interval(elapsed)} gone, about {tqdm.format_interval(left)} left"
        return f"{done:,} of {self._tests:,} tests, {len(self._ledger.new)} new findings, {times}"

    def run(self) -> None:
        started = time.monotonic()
        while not self.finished.wait(max(INTERVAL, (time.monotonic() - started) / 20)):
            os.write(self._terminal, f"\n{self.line(time.monotonic() - started)}\n".encode())
        os.close(self._terminal)
