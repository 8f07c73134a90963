"""What a minimal case needs in order to fail, found by trying it without each thing."""

from dataclasses import dataclass, field, replace

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.dtype import DType, float32, float64, int32, int64
from torch_strategies.layout import PLAIN, Layout
from torch_strategies.source import literal
from torch_strategies.traits import largest, measure

from ..laws._failure import Failure
from .bench import SameFailure
from .reduce import without


@dataclass
class Needs:
    """The same facts for a reader, and as the conditions of a known-bug entry."""

    phrases: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    passes_in: list[str] = field(default_factory=list)

    def add(self, phrase: str, condition: str = "") -> None:
        self.phrases.append(phrase)
        self.conditions += [condition] * bool(condition)

    def __str__(self) -> str:
        passes = f"; passes in {', '.join(self.passes_in)}" if self.passes_in else ""
        return (", ".join(self.phrases) or "nothing special") + passes


def _converted(case: Case, dtype: DType) -> Case:
    changed = {
        name: spec.holding(spec.array, dtype=dtype) for name, spec in case.tensors.items() if spec.dtype is case.dtype
    }
    return replace(case.with_tensors(changed), dtype=dtype)


def _values(needs: Needs, name: str, spec: TensorSpec, failure: Failure) -> None:
    values = np.asarray(failure.operands.get(name, spec.array))
    magnitudes = np.abs(values + 0.0)
    if np.isnan(values).any():
        needs.add(f"NaN in {name}", f"{name} == nan")
    elif np.isinf(values).any():
        needs.add(f"an infinity in {name}", f"{name}.abs == inf")
    elif magnitudes.max() >= 50:
        needs.add(f"{name} as large as {magnitudes.max():.3g}", f"{name}.abs >= {magnitudes.max() / 2:.3g}")
    elif magnitudes.min() < 1e-3:
        needs.add(
            f"{name} as small as {magnitudes.min():.3g}" if magnitudes.min() else f"a zero in {name}",
            f"{name}.abs <= {magnitudes.min() * 2:.3g}",
        )


def find_needs(case: Case, failure: Failure, fails: SameFailure) -> Needs:
    needs = Needs()

    def matters(changed: Case) -> bool:
        return fails.outcome(changed) != "same"

    for name, spec in case.tensors.items():
        tags = spec.layout.tags(spec.shape)
        if tags and matters(case.with_tensors({name: spec.laid_out(PLAIN)})):
            needs.add(f"{name} {' and '.join(tags)}", f"{name}.layout == {'|'.join(tags)}")
        if not spec.numel:
            needs.add(f"{name} empty", f"{name}.numel == 0")
        elif not (spec.fixed or (spec.within and not spec.dtype.inexact)) and matters(
            case.with_tensors({name: spec.holding(np.ones(spec.shape))})
        ):
            _values(needs, name, spec, failure)
    for name, value in case.setup.items():
        if isinstance(value, Layout) and value != PLAIN and matters(replace(case, setup=case.setup | {name: PLAIN})):
            needs.add(f"{name} {' and '.join(measure(value))}", f"{name} != plain")
    if largest(case) > 4:
        needs.add(f"{largest(case)} or more elements", f"numel >= {min(largest(case), 8)}")
    for name, value in case.kwargs.items():
        if matters(replace(case, kwargs=without(case.kwargs, name))):
            simple = isinstance(value, str | bool)
            needs.add(
                name if isinstance(value, TensorSpec) else f"{name}={literal(value, name)}",
                f"{name} == {value}" * simple,
            )
    for name, value in case.init.items():
        # Shrinking has dropped the constructor's options that do not matter, except those that spare it a parameter.
        if isinstance(value, str | bool) and (
            value is not False or matters(replace(case, init=without(case.init, name)))
        ):
            needs.add(f"{name}={literal(value)}", f"{name} == {value}")
    if case.dtype is not None:
        others = [d for d in ((float32, float64) if case.dtype.inexact else (int32, int64)) if d is not case.dtype]
        usable = [dtype for dtype in others if dtype in fails.bench.target.capabilities.dtypes]
        needs.passes_in = [dtype.name for dtype in usable if fails.outcome(_converted(case, dtype)) == "passes"]
        if needs.passes_in or not needs.conditions:
            needs.conditions.insert(0, f"dtype == {case.dtype.name}")
    if failure.kind == "mismatch":
        needs.conditions += [f"check == {failure.check}", f"symptom == {failure.symptom}"]
    elif failure.kind == "error":
        needs.conditions.append(f"symptom == {failure.symptom}")
    return needs
