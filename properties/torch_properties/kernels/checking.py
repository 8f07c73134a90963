"""Running the properties on a user's function."""

import math
import time
import warnings
from contextlib import closing
from dataclasses import dataclass, replace

import torch

from torch_strategies.case import Case
from torch_strategies.dtype import DType
from torch_strategies.entry import Op

from ..compare.tally import Tally
from ..findings.bench import Bench, SameFailure
from ..findings.finding import Finding, investigate
from ..laws._law import Target
from ..runner.search import Search
from ..worker import inside
from ..worker.client import Died, InProcess, Runs
from ..worker.forked import Forked
from .claims import Claims, find_claims
from .coverage import Coverage
from .inputs import FromStrategy, Inputs
from .message import failure_message, named_call
from .targets import OPTIONAL, targets

# Each property's share of the cases and of the time, in the order in which they run.
SHARES = {
    "reference": 8, "purity": 0.5, "layout": 3, "gradient": 5, "batch": 1, "device": 3, "fake": 2, "opcheck": 1,
    "forward_ad": 0.5, "second_order": 0.5, "vmap": 0.5,
}  # fmt: skip
CASES_PER_SHARE, SECONDS = 80, 1.6


def _can_differentiate() -> bool:
    torch.ones(1, requires_grad=True).sum().backward()
    return True


@dataclass
class Checker:
    """The arguments of `check`, checked. If the user named the dtypes, the function must take them all."""

    op: Op
    inputs: Inputs
    properties: list[str]
    dtypes: list[DType]
    dtypes_named: bool
    devices: list[str]
    seed: int
    seconds: float | None
    in_process: bool

    def _worker(self, device: str) -> Runs:
        """A forked child can use neither an accelerator nor, once its parent has run backward on one, autograd."""
        if self.in_process or device != "cpu":
            return InProcess()
        worker = Forked()
        if torch.accelerator.is_available():
            try:
                worker.call(_can_differentiate)
            except Exception:
                worker.close()
                return InProcess()
        return worker

    def _claims(self, device: str, on_cpu: bool) -> Claims:
        __tracebackhide__ = True
        arguments = (self.op, self.inputs.variants, self.dtypes, self.properties, device, on_cpu)
        with closing(self._worker(device)) as worker:
            try:
                claims = worker.call(find_claims, *arguments)
            except Died:
                # The search will meet the same crash, and shrink it.
                return Claims(list(self.dtypes), features={"tensors", "backward"})
        if claims.mistake:
            raise AssertionError(claims.mistake)
        if self.dtypes_named and claims.dtypes and claims.refused and len(self.devices) == 1:
            name, why = next(iter(claims.refused.items()))
            raise AssertionError(f"{self.op.name} refuses {name}, which dtypes= asks for: {why}")
        return claims

    def run(self) -> Coverage:
        __tracebackhide__ = True
        coverage, refusals, works_on = Coverage(self.op.name), list[str](), list[str]()
        # Once here, rather than again in every forked worker.
        with warnings.catch_warnings(action="ignore"):
            inside.warm_up()
        for device in self.devices:
            on_cpu = device == "cpu" or "cpu" in works_on
            claims = self._claims(device, on_cpu)
            refusals += claims.refused.values()
            coverage.skipped |= {f"{name} on {device}": why for name, why in claims.refused.items()}
            if not claims.dtypes:
                continue
            works_on.append(device)
            coverage.notes += ["float64 inputs are computed in float32, and are judged so"] * bool(claims.precision)
            # A changed input can fail any property, and purity says best what happened.
            order = sorted(self.properties, key=lambda name: name != "purity" or not claims.changes_input)
            found, skipped = targets(self.op, claims, order, device, on_cpu)
            coverage.skipped |= skipped
            with closing(self._worker(device)) as worker:
                self._search_all(worker, found, coverage)
        if not works_on:
            raise AssertionError(f"{self.op.name} works on no ordinary input; is the signature right? {refusals[0]}")
        coverage.skipped = {what: why for what, why in coverage.skipped.items() if what not in coverage.properties}
        return coverage

    def _search_all(self, worker: Runs, found: list[Target], coverage: Coverage) -> None:
        __tracebackhide__ = True
        searches = [Search(Bench(worker, target), most_findings=1) for target in found]
        # A few cases of each come first and are not timed: a plain bug shows at once, and first-use imports starve nothing.
        for search in searches:
            search.explore(self.seed, 0)
            self._raise_if_failed(search)
        shares = [SHARES.get(target.law.name, 1) for target in found]
        # By default the limit is on CPU time, so that a busy machine does not make the check shallower.
        clock = time.monotonic if self.seconds else time.process_time
        left = (self.seconds or SECONDS) / len(self.devices)
        for place, (search, share) in enumerate(zip(searches, shares, strict=True)):
            name, cases = search.bench.target.law.name, math.inf if self.seconds else share * CASES_PER_SHARE
            allowed = left * share / sum(shares[place:])
            left -= min(search.explore(self.seed, cases, allowed, clock), allowed)
            self._raise_if_failed(search)
            reasons = "; ".join(search.tally.skips)
            if search.vacuous and name not in OPTIONAL:
                raise AssertionError(
                    f"{self.op.name} was not really tested by {name}: {reasons}. Narrow its inputs with values=."
                )
            if search.tally.informative:
                coverage.properties.setdefault(name, Tally()).add(search.tally)
            else:
                coverage.skipped[name] = reasons or "no case suits it"

    def _raise_if_failed(self, search: Search) -> None:
        __tracebackhide__ = True
        target = search.bench.target
        if search.findings:
            raise AssertionError(failure_message(self._smallest(search.bench, search.findings[0]), self.inputs))
        if search.unconfirmed:
            case, failure = search.unconfirmed[0]
            raise AssertionError(
                f"{self.op.name} fails the {target.law.name} property only now and then, as if it read stray memory or"
                f" kept something between calls:\n  {named_call(Finding(target, case, failure, ''))}\n  {failure.message}"
            )

    def _smallest(self, bench: Bench, finding: Finding) -> Finding:
        if not isinstance(self.inputs, FromStrategy):
            return finding
        fails, found = SameFailure(bench, finding.failure), finding.case

        def like_found(case: Case) -> Case:
            return replace(case, op=found.op, state=found.state, setup=found.setup)

        smallest = self.inputs.smallest(lambda case: fails(like_found(case)))
        return (smallest and investigate(bench, like_found(smallest), finding.failure, minimal=True)) or finding
