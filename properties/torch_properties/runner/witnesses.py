"""Which known bugs this build has. An entry's witness runs once, before the first test that it concerns."""

from collections.abc import Sequence

from torch_strategies.capability import capabilities
from torch_strategies.case import Case
from torch_strategies.catalog import catalog

from ..findings.bench import Bench
from ..findings.finding import Finding
from ..findings.known import FATAL, Active, Bug
from ..findings.script import script_for
from ..laws import laws
from ..laws._failure import Failure
from ..laws._law import Target
from ..worker.client import JobError, Runs
from ..worker.jobs import litter

HANG_LIMIT = 2.0
# A witness that reads stale memory can pass by luck, so it is tried again with each of these bytes there.
LITTER = (0xFF, 0x47, 0x00)


def witness_target(bug: Bug, device: str) -> Target:
    op = catalog()[bug.witness.op]
    return Target(op, laws()[bug.witness_property], capabilities(op), device)


class Witnesses:
    """`news` collects what was learnt since it was last taken: each entry's finding, or None if it does not reproduce."""

    def __init__(self, bugs: Sequence[Bug], worker: Runs, release: str) -> None:
        self._worker, self._release = worker, release
        self._by_op: dict[str, list[Bug]] = {}
        for bug in bugs:
            for name in {"*" if "*" in pattern else pattern for pattern in bug.ops}:
                self._by_op.setdefault(name, []).append(bug)
        self._reproduces: dict[tuple[str, str], bool] = {}
        self.news: dict[str, Finding | None] = {}

    def _concerning(self, target: Target) -> list[Bug]:
        candidates = dict.fromkeys([*self._by_op.get(target.op.name, ()), *self._by_op.get("*", ())])
        return [bug for bug in candidates if bug.concerns(target)]

    def active(self, target: Target, *, ignore_mismatches: bool = False) -> Active | None:
        live = (
            bug
            for bug in self._concerning(target)
            if not bug.is_fixed_in(self._release) and not (ignore_mismatches and bug.kind == "mismatch")
        )
        return Active.of([bug for bug in live if self.still_there(bug, target.device)], target)

    def regressions_to_try(self, target: Target) -> list[Case]:
        """The witnesses of this test's bugs that should be fixed by now. One that fails is a new finding."""
        fixed = (bug for bug in self._concerning(target) if bug.is_fixed_in(self._release))
        return [
            bug.witness for bug in fixed if (bug.witness.op, bug.witness_property) == (target.op.name, target.law.name)
        ]

    def still_there(self, bug: Bug, device: str) -> bool:
        if not self._worker.isolated and bug.kind in FATAL:
            return True
        if (bug.id, device) not in self._reproduces:
            target = witness_target(bug, device)
            failure = next(filter(None, (self._run(bug, device, byte) for byte in (None, *LITTER))), None)
            preload = self._worker.preload
            self._reproduces[bug.id, device] = failure is not None
            self.news[bug.id] = (
                None
                if failure is None
                else Finding(target, bug.witness, failure, script_for(failure, preload), preload, known=bug.id)
            )
        return self._reproduces[bug.id, device]

    def _run(self, bug: Bug, device: str, byte: int | None) -> Failure | None:
        bench = Bench(self._worker, witness_target(bug, device), retries=True)
        if bug.kind in FATAL:
            self._worker.restart()
        if byte is not None:
            self._worker.call(litter, byte)
        if bug.kind not in FATAL:
            return bench.run(bug.witness, explain=True)
        # What an access out of bounds does depends on the heap: it may also deadlock, or corrupt it and return.
        try:
            return bench.run(bug.witness, explain=True, seconds=HANG_LIMIT)
        except JobError as error:
            return Failure("crash", "", "corruption", f"the call corrupts memory: {error.summary}")
        finally:
            self._worker.restart()
