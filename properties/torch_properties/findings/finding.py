"""A failure made into a finding: shrunk, confirmed in a fresh worker, and written out as a script that was run."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch_strategies.case import Case, TensorSpec
from torch_strategies.choices import Record
from torch_strategies.codec import encode
from torch_strategies.source import call_source, module_source, tensor_source

from ..laws._failure import Failure
from ..laws._law import Target
from .bench import Bench, SameFailure
from .known import entry_text
from .needs import Needs, find_needs
from .reduce import reduce_case
from .script import HANG_SECONDS, UNVERIFIED, failing_script, script_for
from .shrink import NO_RECORD, shrink

FORMAT = 1
# A failure that depends on uninitialised memory may need more than one try.
CONFIRMATIONS = 3
# These judge the plain call's values, so one bug in a kernel shows in all of them.
_VALUE_LAWS = ("reference", "batch", "scalars", "device")


@dataclass
class Finding:
    target: Target
    case: Case
    failure: Failure
    script: str
    preload: Sequence[str] = ()
    needs: Needs = field(default_factory=Needs)
    known: str | None = None
    ordinary: bool = False
    root: str = ""
    # What tells it from an earlier finding of the same test.
    apart: str = ""

    @property
    def name(self) -> str:
        digest = hashlib.sha256(
            json.dumps([self.target.id, encode(self.case), list(self.preload)]).encode()
        ).hexdigest()[:8]
        return re.sub(r"[^\w.-]", "_", f"{self.target.op.name.removeprefix('torch.')}-{self.target.law.name}-{digest}")

    @property
    def group(self) -> str:
        """Findings with the same group are one bug, seen through several properties or dtypes."""
        target, failure = self.target, self.failure
        about = "gradient" if re.search("gradient|backward", failure.check) else "value"
        root = self.root or (
            "kernel" if target.law.name in _VALUE_LAWS or failure.kind != "mismatch" else target.law.name
        )
        return self.known or " ".join(
            [target.op.name, target.device, failure.kind, failure.symptom, about, root, self.apart, *self.preload]
        )

    @property
    def call(self) -> str:
        def shown(spec: TensorSpec) -> str:
            text = tensor_source(spec).replace("torch.", "").replace("math.", "")
            return (
                text
                if len(text) < 70
                else f"<{' '.join([spec.dtype.name, *spec.layout.tags(spec.shape)])} {spec.shape}>"
            )

        op, rename = self.target.op, {name: shown(spec) for name, spec in self.case.tensors.items()}
        if op.kind == "module":
            mode = "" if self.case.training else ".eval()"
            return call_source(op, self.case, rename, function="module").replace(
                "module", module_source(op, self.case) + mode, 1
            )
        return call_source(op, self.case, rename, self.target.device)

    def saved_case(self) -> dict[str, Any]:
        return saved_case(self.target, self.case, self.preload, self.ordinary)

    def entry(self) -> str:
        return entry_text(self.name, self.target, self.case, self.failure, self.needs.conditions)

    def summary(self) -> dict[str, Any]:
        target, failure = self.target, self.failure
        return {
            "op": target.op.name,
            "property": target.law.name,
            "device": target.device,
            "kind": failure.kind,
            "known": self.known,
            "dtype": self.case.dtype and self.case.dtype.name,
            "call": self.call,
            "message": failure.message,
            "got": failure.got,
            "expected": failure.expected,
            "allowed": failure.allowed,
            "needs": "" if self.known else str(self.needs),
            "preload": list(self.preload),
            "group": self.group,
        }


def saved_case(target: Target, case: Case, preload: Sequence[str], ordinary: bool = False) -> dict[str, Any]:
    where = {"property": target.law.name, "device": target.device, "preload": list(preload), "ordinary": ordinary}
    return {"format": FORMAT, **where, "case": encode(case)}


def describe(summary: Mapping[str, Any], script: str) -> str:
    """The few lines that the terminal shows."""
    lines = [summary["call"], summary["message"], f"needs: {summary['needs']}", f"script: {script}"]
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line[:400]) for line in lines)


def _confirmed(bench: Bench, case: Case, like: Failure) -> Finding | None:
    worker, times = bench.worker, 0
    for _ in range(CONFIRMATIONS):
        worker.restart()
        failure = bench.run(case, explain=True, seconds=HANG_SECONDS if like.kind == "timeout" else None)
        if failure and failure.kind == like.kind:
            times += 1
            script = failing_script(worker, bench.target, failure)
            if times == CONFIRMATIONS:
                # The case fails every time, so it must not be lost for want of a script.
                script = script or UNVERIFIED + script_for(failure, worker.preload)
            if script:
                return Finding(bench.target, case, failure, script, worker.preload, ordinary=bench.ordinary)
    return None


def investigate(
    bench: Bench, case: Case, failure: Failure, record: Record | None = None, *, minimal: bool = False
) -> Finding | None:
    """The finding for a failing case, or None if it does not fail in a fresh worker."""
    bench.worker.restart()
    fails = SameFailure(bench, failure)
    smallest = case
    # Whether a refusal is an error depends on the case being the ordinary one, so then it stays.
    record = record or (NO_RECORD if bench.ordinary and failure.kind != "error" else None)
    if not minimal and any(fails(case) for _ in range(CONFIRMATIONS)):
        smallest = reduce_case(shrink(bench.target, case, record, fails) if record else case, fails)
    finding = _confirmed(bench, smallest, failure) or (None if smallest is case else _confirmed(bench, case, failure))
    if finding:
        finding.needs = find_needs(finding.case, finding.failure, SameFailure(bench, finding.failure))
    return finding
