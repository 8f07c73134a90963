"""The search of one test: saved cases first, then seeded ones in batches."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from torch_strategies.case import Case
from torch_strategies.choices import Record

from ..compare.tally import Tally
from ..findings.bench import Bench, SameFailure, death
from ..findings.finding import Finding, investigate
from ..laws import laws
from ..laws._failure import Failure
from ..worker.client import Died
from ..worker.jobs import UNINFORMATIVE, Outcome, draw_case, least_cases, run_batch

BATCH = 1000
MOST_FINDINGS = 5
# A test whose cases keep killing the worker has said what it can.
MOST_DEATHS = {"crash": 10, "timeout": 1}


@dataclass
class Search:
    """`on_failure` sees a case before it is shrunk, and `on_finding` the result, so that neither can be lost."""

    bench: Bench
    on_failure: Callable[[Case], None] = lambda case: None
    on_finding: Callable[[Finding, Case], None] = lambda finding, case: None
    most_findings: int = MOST_FINDINGS
    tally: Tally = field(default_factory=Tally)
    findings: list[Finding] = field(default_factory=list)
    unconfirmed: list[tuple[Case, Failure]] = field(default_factory=list)
    reached: int = 0
    _seen: list[tuple[str, str, str]] = field(default_factory=list)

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
        """Run `cases` cases, or for `seconds` by `clock`, and give the time that it took."""
        bench, target = self.bench, self.bench.target
        seed = int.from_bytes(hashlib.sha256(f"{run_seed} {target.id}".encode()).digest()[:8])
        least, spent = least_cases(target), 0.0
        while not self._has_enough() and (self.reached < least or (self.reached < cases and spent < seconds)):
            stop, started = math.ceil(min(self.reached + BATCH, max(cases, least))), clock()
            try:
                outcome = bench.worker.call(
                    run_batch, target, seed, self.reached, stop, bench.known, seconds - spent, clock
                )
            except Died as died:
                position = max(died.position, self.reached)
                outcome = Outcome(Tally(cases=1, informative=1), [(position, death(died))], position + 1)
            self.tally.add(outcome.tally)
            self.reached = outcome.reached
            for position, failure in outcome.failures:
                bench.recover(failure)
                if drawn := draw_case(target, seed, position):
                    self._handle(drawn.case, failure, None if drawn.ordinary else drawn.record, drawn.ordinary)
            # This process's CPU clock stands still while the worker's runs.
            spent += max(outcome.seconds, clock() - started)
        return spent

    def _has_enough(self) -> bool:
        deaths = any(sum(kind == seen[0] for seen in self._seen) >= most for kind, most in MOST_DEATHS.items())
        return deaths or len(self.findings) >= self.most_findings or len(self.unconfirmed) >= MOST_FINDINGS

    def _handle(
        self, case: Case, failure: Failure, record: Record | None, ordinary: bool, minimal: bool = False
    ) -> None:
        if names := self.bench.known_deaths(case, failure):
            self.tally.known.update(names)
            self.tally.absorbed += 1
            return
        is_new = failure.signature not in self._seen
        self._seen += [failure.signature] * (is_new or failure.kind in MOST_DEATHS)
        if not is_new:
            return
        self.on_failure(case)
        finding = investigate(replace(self.bench, ordinary=ordinary), case, failure, record, minimal=minimal)
        if finding is None:
            self._seen.remove(failure.signature)
            self.unconfirmed.append((case, failure))
            return
        finding.root = self._root(finding)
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
