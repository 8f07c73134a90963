"""Running the properties on a user's function."""

import math
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import torch
from hypothesis import strategies as st

from torch_strategies.capability import Capabilities
from torch_strategies.case import Case
from torch_strategies.catalog import unknown
from torch_strategies.dtype import FLOATS, DType
from torch_strategies.entry import Op
from torch_strategies.torch_private import library_schema

from ..compare.tally import Tally
from ..findings.bench import Bench, SameFailure
from ..findings.finding import Finding, describe, investigate
from ..laws import laws
from ..laws._law import Law, Target
from ..runner.search import Search
from ..runner.selection import select_dtypes
from ..worker import inside
from ..worker.client import Died, InProcess, Runs
from ..worker.forked import Forked
from . import opcheck
from .claims import Claims, find_claims
from .coverage import Coverage
from .inputs import STYLE, Bounds, FromSignature, FromStrategy, Inputs
from .subject import argument_names, display_name, entry_for, safe_name, with_masks

# Each property's share of the cases and of the time, in the order in which they run.
SHARES = {
    "reference": 8, "purity": 1, "layout": 3, "gradient": 5, "batch": 1, "device": 3, "opcheck": 1,
    "forward_ad": 0.5, "second_order": 0.5, "vmap": 0.5, "fake": 1,
}  # fmt: skip
# These ask more than a kernel usually promises.
ONLY_WHEN_NAMED = ("subclass", "errors", "compile")
# A function that raises under one of these does not claim it.
_OPTIONAL = ("forward_ad", "second_order", "vmap", "fake")
CASES_PER_SHARE, SECONDS = 80, 2.5


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | set) else [value]


def _can_differentiate() -> bool:
    torch.ones(1, requires_grad=True).sum().backward()
    return True


@dataclass
class Checker:
    """The arguments of `check`, checked."""

    op: Op
    inputs: Inputs
    properties: list[str]
    dtypes: list[DType]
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

    def _claims(self, device: str) -> Claims:
        with closing(self._worker(device)) as worker:
            try:
                return worker.call(find_claims, self.op, self.dtypes, device)
            except Died:
                # The search will meet the same crash, and shrink it.
                return Claims(list(self.dtypes), features={"tensors", "backward"})

    def _targets(self, claims: Claims, device: str, coverage: Coverage) -> list[Target]:
        batch = self.op.batch if claims.batches else None
        op = replace(
            self.op,
            random=claims.random,
            precision=claims.precision,
            batch=batch,
            twin=None if claims.random else self.op.twin,
        )
        has, found = Capabilities(tuple(claims.dtypes), frozenset(claims.features)), []
        for name in self.properties:
            law = opcheck.LAW if name == "opcheck" else laws()[name]
            if why := _unclaimed(law, op, has, device):
                coverage.skipped.setdefault(name, why)
            else:
                lenient = replace(op, refusals={"": "the function does not support it"}) if name in _OPTIONAL else op
                found.append(Target(lenient, law, has, device, style=STYLE))
        return found

    def run(self) -> Coverage:
        __tracebackhide__ = True
        coverage, refusals = Coverage(self.op.name), {}
        # Once here, rather than again in every forked worker.
        inside.warm_up()
        for device in self.devices:
            claims = self._claims(device)
            refusals |= claims.refused
            coverage.skipped |= {f"{name} on {device}": why for name, why in claims.refused.items()}
            coverage.notes += ["float64 inputs are computed in float32, and are judged so"] * bool(claims.precision)
            targets = self._targets(claims, device, coverage) if claims.dtypes else []
            with closing(self._worker(device)) as worker:
                self._search_all(worker, targets, coverage)
        if len(refusals) == len(self.dtypes) and not coverage.properties:
            raise AssertionError(
                f"{self.op.name} works on no ordinary input; is the signature right? {next(iter(refusals.values()))}"
            )
        coverage.skipped = {what: why for what, why in coverage.skipped.items() if what not in coverage.properties}
        return coverage

    def _search_all(self, worker: Runs, targets: list[Target], coverage: Coverage) -> None:
        __tracebackhide__ = True
        shares = [SHARES.get(target.law.name, 1) for target in targets]
        # By default the limit is on CPU time, so that a busy machine does not make the check shallower.
        left, clock = (
            (self.seconds or SECONDS) / len(self.devices),
            time.monotonic if self.seconds else time.process_time,
        )
        for place, (target, share) in enumerate(zip(targets, shares, strict=True)):
            search, name = Search(Bench(worker, target), most_findings=1), target.law.name
            cases = math.inf if self.seconds else share * CASES_PER_SHARE
            left -= search.explore(self.seed, cases, left * share / sum(shares[place:]), clock)
            if search.findings:
                raise AssertionError(self._report(search.bench, search.findings[0]))
            if search.unconfirmed:
                case, failure = search.unconfirmed[0]
                shown = Finding(target, case, failure, "").call
                raise AssertionError(
                    f"{self.op.name} fails {name} only now and then, as if it read stray memory:\n  {shown}\n  {failure.message}"
                )
            if search.vacuous and name not in _OPTIONAL:
                raise AssertionError(
                    f"{self.op.name} was not really tested by {name}: {'; '.join(search.tally.skips)}. Narrow its inputs with values=."
                )
            if search.tally.informative:
                coverage.properties.setdefault(name, Tally()).add(search.tally)
            else:
                coverage.skipped[name] = "; ".join(search.tally.skips) or "no case suits it"

    def _report(self, bench: Bench, finding: Finding) -> str:
        if isinstance(self.inputs, FromStrategy):
            fails, found = SameFailure(bench, finding.failure), finding.case

            def like_found(case: Case) -> Case:
                return replace(case, op=found.op, state=found.state, setup=found.setup)

            if smallest := self.inputs.smallest(lambda case: fails(like_found(case))):
                finding = investigate(bench, like_found(smallest), finding.failure, minimal=True) or finding
        head = f"{self.op.name} fails the {finding.target.law.name} property on {finding.target.device}:"
        *lines, _ = describe(finding.summary(), "").splitlines()
        script = "\n".join(line if len(line) < 600 else f"{line[:200]} ..." for line in finding.script.splitlines()[1:])
        return "\n".join([head, *(f"  {line}" for line in lines), "", textwrap.indent(script, "    ")])


def _unclaimed(law: Law, op: Op, has: Capabilities, device: str) -> str | None:
    if law.name in ("gradient", "forward_ad", "second_order") and "backward" not in has.features:
        return "the result takes no gradient"
    if law.name == "forward_ad" and law.name not in has.features:
        return "it has no forward-mode rule"
    if law.name == "second_order" and law.name not in has.features:
        return "its backward is not differentiable"
    if law.name in ("forward_ad", "second_order") and op.precision:
        return "it needs a function that computes in float64"
    if law.off_cpu and device == "cpu":
        return "there is no accelerator"
    if law.name == "batch" and not op.batch:
        return "it does not treat the samples of a leading dim apart"
    if not law.covers(op, has):
        return "the function is random" if op.random else "the function takes no dtype that it can use"
    return None


def checker(
    fn: Any,
    signature: str | st.SearchStrategy[Any],
    *,
    reference: Callable[..., Any] | None = None,
    dtypes: Any = None,
    devices: Any = None,
    properties: str | Sequence[str] | None = None,
    sizes: Mapping[str, int | tuple[int, int]] | None = None,
    values: Bounds | Mapping[str, Bounds] | None = None,
    sentinels: float | Sequence[float] | Mapping[str, Any] | None = None,
    mutates: str | Sequence[str] | None = None,
    seed: int = 0,
    seconds: float | None = None,
    in_process: bool = False,
) -> Checker:
    for keyword, given in (("fn", fn), ("reference", reference or print)):
        if not callable(given):
            raise TypeError(f"{keyword} must be callable, not a {type(given).__name__}")
    if seconds is not None and not 0 < seconds < math.inf:
        raise ValueError(f"seconds={seconds!r} must be a time above zero")
    name, spelled, schema = safe_name(display_name(fn)), argument_names(fn), library_schema(fn)
    inputs: Inputs
    if isinstance(signature, str):
        inputs = FromSignature(signature, spelled, name, sizes, values, sentinels)
        chosen = select_dtypes(_listed(dtypes)) if dtypes else list(FLOATS)
    elif not isinstance(signature, st.SearchStrategy):
        raise TypeError(
            f"signature must be a string such as '(*b, d), (d)' or a Hypothesis strategy, not a {type(signature).__name__}"
        )
    elif sizes or values or sentinels:
        raise ValueError("sizes=, values= and sentinels= narrow a signature; with a strategy, say it in the strategy")
    else:
        inputs = FromStrategy(signature, spelled, name, seed)
        chosen = [dtype for dtype in select_dtypes(_listed(dtypes)) if dtype in inputs.pool]
        if not chosen:
            raise ValueError(f"dtypes: the strategy gives only {', '.join(dtype.name for dtype in inputs.pool)}")
    declared = [argument.name for argument in schema.arguments if argument.is_write] if schema else []
    valid = [law for law in (*SHARES, *ONLY_WHEN_NAMED) if law != "opcheck" or schema]
    for keyword, what, given, known in (
        ("properties", "property", properties, valid),
        ("mutates", "argument", mutates, inputs.names),
    ):
        for each in _listed(given):
            if each not in known:
                raise ValueError(f"{keyword}: {unknown(what, str(each), known)}")
    present = [
        "cpu",
        *([accelerator.type] if (accelerator := torch.accelerator.current_accelerator(check_available=True)) else []),
    ]
    for device in map(str, _listed(devices)):
        if device.partition(":")[0] not in present:
            raise ValueError(f"devices: {device!r} is not available here (present: {', '.join(present)})")
    op = entry_for(
        fn,
        name,
        inputs,
        reference,
        [inputs.names[each] for each in (*_listed(mutates), *declared) if each in inputs.names],
    )
    op = replace(
        with_masks(op, tuple(inputs.names.values()) if reference else ()), batch=getattr(inputs, "batch", None)
    )
    wanted = [law for law in valid if law in _listed(properties) or not (properties or law in ONLY_WHEN_NAMED)]
    return Checker(op, inputs, wanted, chosen, list(map(str, _listed(devices))) or present, seed, seconds, in_process)
