"""The search of one test: saved cases first, then seeded ones in batches."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from torch_strategies.case import Case
from torch_strategies.choices import Record

from ..compare.tally import Tally
from ..findings.bench import Bench, SameFailure, death
from ..findings.finding import Finding, investigate
from ..laws import laws
from ..laws._failure import Failure
from ..worker.client import Died, call_afresh_on_error
from ..worker.jobs import UNINFORMATIVE, Outcome, draw_case, least_cases, run_batch

BATCH = 1000
MOST_FINDINGS = 5
# How many times its usual length a test may grow to get past a known bug, by whether any case has done so yet.
GROWTH = {False: 4, True: 20}
# A test whose cases keep killing the worker has said what it can.
MOST_DEATHS = {"crash": 10, "timeout": 1}


def _marks(case: Case, failure: Failure) -> set[str]:
    """The case's options and empty tensors, and which operands are finite at the wrong element of an elementwise op."""
    operands = {name: value for name, value in failure.operands.items() if name in case.arguments}
    empty = (f"{name}:empty" for name, spec in case.tensors.items() if not spec.numel)
    return {*case.kwargs, *case.init, *empty, *(f"{name}:{np.isfinite(value)}" for name, value in operands.items())}


@dataclass
class Search:
    """`on_failure` sees a case before it is shrunk, and `on_finding` the result, so that neither can be lost.

    `on_repeat` sees a case that shrank into an earlier finding.
    """

    bench: Bench
    on_failure: Callable[[Case], None] = lambda case: None
    on_finding: Callable[[Finding, Case], None] = lambda finding, case: None
    on_repeat: Callable[[Case], None] = lambda case: None
    most_findings: int = MOST_FINDINGS
    tally: Tally = field(default_factory=Tally)
    findings: list[Finding] = field(default_factory=list)
    unconfirmed: list[tuple[Case, Failure]] = field(default_factory=list)
    reached: int = 0
    investigating: float = 0.0
    _clear: list[int] = field(default_factory=list)
    _deaths: Counter[str] = field(default_factory=Counter)
    # For each way of failing, the marks that each finding so far needs.
    _seen: dict[tuple[str, str, str], list[set[str]]] = field(default_factory=dict)

    @property
    def vacuous(self) -> bool:
        """Whether cases were compared, and not one comparison could have failed."""
        return (
            not (self.tally.informative or self.tally.absorbed or self.findings) and UNINFORMATIVE in self.tally.skips
        )

    def try_saved(self, case: Case, ordinary: bool = False, *, minimal: bool = True) -> bool:
        """Whether a case from an earlier run still fails."""
        failure = replace(self.bench, ordinary=ordinary).run(case)
        if failure:
            self._handle(case, failure, None, ordinary, minimal)
        return failure is not None

    def explore(
        self,
        run_seed: int,
        cases: float = math.inf,
        seconds: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> float:
        """Run `cases` cases, or for `seconds` by `clock`, and give the time that it took. Shrinking is not counted."""
        least, spent = least_cases(self.bench.target), 0.0
        while not self._has_enough() and (self.reached < least or (self.reached < cases and spent < seconds)):
            stop = math.ceil(min(self.reached + BATCH, max(cases, least)))
            spent += self._run_until(stop, run_seed, seconds - spent, clock)
        return spent

    def get_past_known_bugs(self, run_seed: int) -> None:
        """While one known bug absorbs much of the test, add variations on the cases that met none."""
        usual = self.reached
        while self.tally.wide and not self._has_enough() and self.reached < usual * GROWTH[bool(self._clear)]:
            self._run_until(self.reached + 1 + usual // 4, run_seed, math.inf, time.monotonic, tuple(self._clear))

    def _run_until(
        self, stop: int, run_seed: int, seconds: float, clock: Callable[[], float], like: Sequence[int] = ()
    ) -> float:
        bench, target, started = self.bench, self.bench.target, clock()
        seed = int.from_bytes(hashlib.sha256(f"{run_seed} {target.id}".encode()).digest()[:8])
        try:
            outcome = call_afresh_on_error(
                bench.worker, run_batch, target, seed, self.reached, stop, bench.known, seconds, clock, like
            )
        except Died as died:
            position = max(died.position, self.reached)
            outcome = Outcome(Tally(cases=1, informative=1), [(position, death(died))], position + 1)
        # This process's CPU clock stands still while the worker's runs.
        spent = max(outcome.seconds, clock() - started)
        self.tally.add(outcome.tally)
        self.reached = outcome.reached
        self._clear += outcome.clear[: BATCH - len(self._clear)]
        for position, failure in outcome.failures:
            bench.recover(failure)
            if drawn := draw_case(target, seed, position, like):
                self._handle(drawn.case, failure, None if drawn.ordinary else drawn.record, drawn.ordinary)
        return spent

    def _has_enough(self) -> bool:
        deaths = any(self._deaths[kind] >= most for kind, most in MOST_DEATHS.items())
        return deaths or len(self.findings) >= self.most_findings or len(self.unconfirmed) >= MOST_FINDINGS

    def _handle(
        self, case: Case, failure: Failure, record: Record | None, ordinary: bool, minimal: bool = False
    ) -> None:
        if names := self.bench.known_deaths(case, failure):
            self.tally.known.update(names)
            self.tally.absorbed += 1
            return
        self._deaths[failure.kind] += 1
        seen = self._seen.setdefault(failure.signature, [])
        marks = _marks(case, failure)
        # A case that lacks something which an earlier finding needs may show another bug.
        if any(needed <= marks for needed in seen):
            return
        self.on_failure(case)
        started = time.monotonic()
        finding = investigate(replace(self.bench, ordinary=ordinary), case, failure, record, minimal=minimal)
        self.investigating += time.monotonic() - started
        if finding is None:
            self.unconfirmed.append((case, failure))
            return
        needs = _marks(finding.case, finding.failure)
        if (repeated := next((needed for needed in seen if needed <= needs), None)) is not None:
            repeated &= marks
            self.on_repeat(case)
            return
        finding.root = self._root(finding)
        finding.apart = " ".join(sorted(needs)) * bool(seen)
        seen.append(needs & marks)
        self.findings.append(finding)
        self.on_finding(finding, case)

    def _root(self, finding: Finding) -> str:
        """Where the plain call on the same inputs is wrong too, the finding belongs with that one."""
        target, reference = self.bench.target, laws()["reference"]
        if finding.failure.kind != "mismatch" or not reference.covers(target.op, target.capabilities):
            return ""
        plain = Bench(self.bench.worker, replace(target, law=reference), self.bench.known)
        outcome = SameFailure(plain, replace(finding.failure, check="the result")).outcome(
            replace(finding.case, setup={})
        )
        return "kernel" if outcome == "same" else ""
