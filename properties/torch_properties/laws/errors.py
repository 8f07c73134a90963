"""A valid case with one thing broken raises an ordinary error or returns: no crash, hang or internal assert."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.dtype import INTEGER, bool_, complex64, float16, float32, float64, int32, int64
from torch_strategies.layout import PLAIN
from torch_strategies.source import module_source

from ._law import Law, Target
from ._paths import with_setup
from ._trial import Trial

# Large enough to be out of any range, and small enough that an op which loops or allocates that much is no hang.
FAR = 300


def _resized(spec: TensorSpec, shape: tuple[int, ...]) -> TensorSpec:
    return spec.holding(np.resize(spec.array, shape), layout=PLAIN)


def _size(draw: Draw, spec: TensorSpec) -> TensorSpec:
    shape = list(spec.shape or (1,))
    dim = draw.integer(0, len(shape) - 1)
    shape[dim] = draw.source.pick([0, 1, shape[dim] + 1, max(shape[dim] - 1, 0)], "option")
    return _resized(spec, tuple(shape))


def _rank(draw: Draw, spec: TensorSpec) -> TensorSpec:
    return _resized(spec, draw.source.pick([spec.shape[1:], (), (2, *spec.shape), spec.shape[:-1]], "option"))


def _dtype(draw: Draw, spec: TensorSpec) -> TensorSpec:
    dtype = draw.source.pick(
        [d for d in (float32, int64, float64, bool_, complex64, int32, float16) if d is not spec.dtype], "option"
    )
    return spec.holding(spec.array, dtype=dtype, layout=PLAIN)


def _value(draw: Draw, spec: TensorSpec) -> TensorSpec:
    values = spec.array.copy()
    bad = draw.source.pick([-1, FAR, -FAR] if spec.dtype.kind == INTEGER else [math.nan, -1, math.inf], "option")
    values.reshape(-1)[draw.integer(0, max(spec.numel - 1, 0)) :][:1] = spec.dtype.round(bad)
    return spec.holding(values, layout=PLAIN)


_TENSOR_FAULTS: dict[str, Callable[[Draw, TensorSpec], TensorSpec]] = {
    "size": _size,
    "rank": _rank,
    "dtype": _dtype,
    "value": _value,
}


def _broken(draw: Draw, value: Any, far: int = FAR) -> Any:
    pick = draw.source.pick
    if isinstance(value, list | tuple):
        items, place = list(value), draw.integer(0, max(len(value) - 1, 0))
        plain = items and type(items[place]) in (int, float)
        changed = [[*items[:place], _broken(draw, items[place]), *items[place + 1 :]]] * 3 if plain else []
        return type(value)(pick([*changed, items[:-1], [], *([items + items[-1:]] if plain else [])], "option"))
    if isinstance(value, str):
        return "nonsense"
    return pick([-1, 0, far, -FAR, value + 1] if isinstance(value, int) else [-1.0, 0.0, math.nan], "option")


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    plain = [
        name for name, value in (case.init | case.arguments).items() if type(value) in (int, float, str, list, tuple)
    ]
    inputs = [name for name in case.tensors if name not in replace(case, args={}, kwargs={}).tensors]
    if not (plain or inputs):
        return None
    name = draw.source.pick(inputs * 2 + plain, "option")
    if name in inputs:
        fault = draw.source.pick(["size", *_TENSOR_FAULTS], "option")
        spec = _TENSOR_FAULTS[fault](draw, case.tensors[name])
        if target.op.finite_only:
            spec = spec.holding(np.nan_to_num(spec.array, posinf=0, neginf=0))
        return with_setup(case.with_tensors({name: spec}), broken=name, fault=fault)
    # One number may stand for every spatial dim, and would then be cubed.
    far = FAR if all(spec.ndim <= 2 for spec in case.tensors.values()) else 17
    if name in case.arguments:
        return with_setup(
            case.with_argument(name, _broken(draw, case.arguments[name], far)), broken=name, fault="argument"
        )
    return with_setup(case, broken=name, fault="constructor", value=_broken(draw, case.init[name], far))


def check(trial: Trial) -> None:
    setup, case = trial.setup, trial.case
    trial.comparisons += 1
    if setup["fault"] != "constructor":
        trial.attempt("result", trial.bare_call(), "the broken call")
        return
    broken = replace(case, init=case.init | {setup["broken"]: setup["value"]}, state={})
    if not trial.attempt(
        "module", f"{module_source(trial.op, broken)}.train({case.training})", "the broken constructor"
    ):
        trial.attempt("result", trial.bare_call(case=broken), "the broken call")


LAW = Law(
    "errors", check, prepare=prepare, keeps_valid=False, style=lambda style: replace(style.calm.small, odd_layouts=(0,))
)
