"""Find out from torch itself which dtypes and forms each op has, and write the snapshot."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from torch_strategies.capability import FOLDER, Capabilities
from torch_strategies.case import Case
from torch_strategies.choices import SeededSource
from torch_strategies.draw import Draw
from torch_strategies.dtype import DType
from torch_strategies.entry import Op
from torch_strategies.source import module_source
from torch_strategies.style import ORDINARY

from .laws._failure import Failed, Skipped
from .laws._forms import has_tangent, in_place_forms, method_of, self_first, self_name
from .laws._law import Law, Target
from .laws._paths import Backward, with_gradients
from .laws._trial import Trial
from .worker.client import Runs
from .worker.jobs import describe_build

SEEDS = range(4)


def _works(op: Op, case: Case, probe: Callable[[Trial], Any], device: str) -> bool:
    trial = Trial(Target(op, Law("snapshot", probe), Capabilities((), frozenset()), device), case)
    try:
        trial.start()
        return probe(trial) is not False
    except (Failed, Skipped):
        return False


def _call(trial: Trial) -> str:
    return trial.run("result", trial.call(), "")


def _out(trial: Trial) -> None:
    trial.run("result", trial.bare_call(), "")
    trial.run(
        "out", "torch.empty_like(result) if torch.is_tensor(result) else tuple(map(torch.empty_like, result))", ""
    )
    trial.run("result", trial.bare_call(out="out"), "")


def _method(trial: Trial) -> bool:
    method = method_of(trial.op.name)
    if not method or not self_name(trial.op, trial.case):
        return False
    return bool(trial.run("result", trial.call(case=self_first(trial.op, trial.case), function=method), ""))


def _in_place(feature: str) -> Callable[[Trial], bool]:
    def probe(trial: Trial) -> bool:
        name, forms = self_name(trial.op, trial.case), in_place_forms(trial.op, trial.case)
        if not name or feature not in forms:
            return False
        case, function = forms[feature]
        if trial.op.kind == "module":
            trial.run("module", f"{module_source(trial.op, case)}.train({case.training})", "")
        return trial.value(trial.run("result", trial.bare_call(case=case, function=function), "")) is trial.value(name)

    return probe


def _backward(trial: Trial) -> bool:
    backward = Backward.of(trial, _call(trial))
    return bool(backward.incoming and trial.run("grads", backward.source("result"), ""))


def probe_op(op: Op, device: str = "cpu") -> Capabilities:
    """What `op` offers on ordinary cases. A dtype counts if all of them work, and a form if any does."""

    def ordinary(dtype: DType) -> list[tuple[Draw, Case]]:
        draws = [Draw(SeededSource(seed), dtype, ORDINARY, [dtype]) for seed in SEEDS]
        return [(draw, op.draw(draw)) for draw in draws]

    dtypes = tuple(d for d in op.dtypes if all(_works(op, case, _call, device) for _, case in ordinary(d)))
    plain = [pair for dtype in dtypes[:6] for pair in ordinary(dtype)[:2]]
    probes: dict[str, Callable[[Trial], Any]] = {"tensors": lambda trial: bool(trial.case.tensors)}
    if op.kind == "module":
        probes["parameters"] = lambda trial: bool(list(trial.value("module").parameters()))
    if op.kind == "op" and not op.template and not op.name.startswith("torch.Tensor."):
        probes |= {"method": _method, "out": _out}
    probes |= {feature: _in_place(feature) for feature in ("inplace", "inplace_function", "inplace_flag")}
    features = {
        feature for feature, probe in probes.items() if any(_works(op, case, probe, device) for _, case in plain)
    }
    differentiable = [case for case in (with_gradients(*pair) for pair in plain) if case]
    if any(_works(op, case, _backward, device) for case in differentiable):
        features.add("backward")
        if any(_works(op, case, has_tangent, device) for case in differentiable):
            features.add("forward_ad")
    return Capabilities(dtypes, frozenset(features))


def write_snapshot(worker: Runs, ops: Iterable[Op]) -> list[str]:
    """Rewrite the files of the families of `ops`, which must be whole families. Gives the ops that take no dtype."""
    release = worker.call(describe_build)["torch"].partition("+")[0]
    lines: dict[str, list[str]] = {}
    unusable = []
    for op in ops:
        found = worker.call(probe_op, op)
        entry = [" ".join(dtype.name for dtype in found.dtypes), " ".join(sorted(found.features))]
        lines.setdefault(op.family, []).append(f"{json.dumps(op.name)}: {json.dumps(entry)}")
        unusable += [op.name] * (not found.dtypes)
    for family, entries in lines.items():
        body = ",\n".join(entries)
        (FOLDER / f"{family}.json").write_text(f'{{"torch": "{release}", "ops": {{\n{body}\n}}}}\n')
    return unusable
