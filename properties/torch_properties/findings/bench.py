"""Trying given cases of one test in the worker, where a death is just another failure."""

import time
from dataclasses import dataclass
from functools import partial

from torch_strategies.case import Case

from ..laws._failure import Failure
from ..laws._law import Target
from ..worker.client import Died, JobError, Runs, call_afresh_on_error
from ..worker.jobs import run_case
from .known import FATAL, Active

MOST_TRIES, MOST_SECONDS = 1500, 25.0
# While shrinking a hang, a case that takes this long is taken to hang. The result is confirmed with the full limit.
SHORT_LIMIT = 0.3


def death(died: Died) -> Failure:
    check, script, whole = died.note or ("the call", "", "")
    if died.timed_out:
        return Failure("timeout", "", "hang", f"{check} does not return", script)
    return Failure("crash", "", died.cause, f"{check} kills the process with {died.cause}", script, whole_script=whole)


@dataclass
class Bench:
    worker: Runs
    target: Target
    known: Active | None = None
    ordinary: bool = False
    retries: bool = False

    def run(self, case: Case, *, explain: bool = False, seconds: float | None = None) -> Failure | None:
        """The case's failure, unless it is a known bug."""
        call = partial(call_afresh_on_error, self.worker) if self.retries else self.worker.call
        try:
            failure = call(
                run_case, self.target, case, self.known, self.ordinary, explain, seconds or self.target.seconds
            )
        except Died as died:
            return None if self.known_deaths(case, death(died)) else death(died)
        self.recover(failure)
        return failure

    def known_deaths(self, case: Case, failure: Failure) -> list[str]:
        """The entries that a death is, although the case was run: a law may pair its values in new ways."""
        return self.known.recognise(case, failure)[0] if self.known and failure.kind in FATAL else []

    def recover(self, failure: Failure | None) -> None:
        # After a device-side assert, every later call in that process fails too.
        if failure and failure.kind == "error" and self.target.device != "cpu":
            self.worker.restart()


class SameFailure:
    """Whether a smaller case still fails in the same way. It says no to everything once its effort is spent."""

    def __init__(self, bench: Bench, failure: Failure) -> None:
        self.bench, self.failure = bench, failure
        self._tries, self._deadline = 0, time.monotonic() + MOST_SECONDS

    @property
    def spent(self) -> bool:
        return self._tries >= MOST_TRIES or time.monotonic() > self._deadline

    def outcome(self, case: Case) -> str:
        """One of "same", "passes" and "other"."""
        try:
            if self.bench.target.law.keeps_valid and self.bench.target.is_exempt(case):
                return "other"
            failure = self.bench.run(case, seconds=SHORT_LIMIT if self.failure.kind == "timeout" else None)
        except (JobError, LookupError, ValueError, TypeError, AssertionError, ArithmeticError):
            # An edited case may be invalid, and the catalog's own code is written for valid ones.
            return "other"
        if failure is None or failure.signature != self.failure.signature:
            return "other" if failure else "passes"
        self.failure = failure
        return "same"

    def __call__(self, case: Case) -> bool:
        self._tries += 1
        return not self.spent and self.outcome(case) == "same"
