"""Backward agrees with finite differences in float64 and complex128, and with float64 in lower precisions."""

from dataclasses import replace

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.dtype import DType, bfloat16, complex64, complex128, float16, float32, float64
from torch_strategies.value import Recipe

from ._agree import agree
from ._derivative import bind_directions, define_line, dot, matches_differences, weighted_result
from ._failure import Skipped
from ._law import Law, Target
from ._paths import Backward, noise, with_gradients, with_setup
from ._trial import Trial
from ._twin import agree_with_twin, run_twin
from ._widen import is_narrow, wide_call, widened


def _against_differences(trial: Trial, backward: Backward) -> None:
    directions = bind_directions(trial)
    slope = dot({f"grads[{index}]": step for index, step in enumerate(directions.values())}, trial)
    if not backward.incoming:
        # A result that takes no gradient claims not to depend on these inputs.
        parts = [(i, leaf) for i, leaf in enumerate(trial.leaves("got")) if leaf.is_tensor and leaf.dtype.inexact]
        backward = Backward(trial, {i: noise(trial, leaf.shape, leaf.dtype, i) for i, leaf in parts})
        if not parts:
            raise Skipped("the result has no floating-point part")
        trial.run("total", weighted_result(backward, "got", "got"), "backward")
        grads = f"torch.autograd.grad(total, [{', '.join(directions)}], materialize_grads=True)"
        slope = f"(lambda grads: {slope})({grads}) if total.requires_grad else 0.0"
    trial.run("slope", slope, "backward")
    define_line(backward, "got", directions)
    matches_differences(trial, "slope", "f", "the gradient")


def _coarsest(backward: Backward) -> DType:
    return max((spec.dtype for spec in backward.incoming.values()), key=lambda dtype: dtype.eps)


def _against_float64(trial: Trial, backward: Backward) -> None:
    call, rename = wide_call(trial)
    parts = trial.leaves(trial.baseline("wide", call, "the call in float64"))
    if len(parts) <= max(backward.incoming) or any(
        parts[i].shape != spec.shape for i, spec in backward.incoming.items()
    ):
        raise Skipped("the result's shape depends on the precision")
    if any(
        (np.isinf(mine.array) & np.isfinite(wide.array)).any()
        for mine, wide in zip(trial.leaves("got"), parts, strict=False)
        if mine.shape == wide.shape
    ):
        raise Skipped("the result overflows, and backward may read it")
    trial.baseline(
        "wide_grads", backward.source("wide", rename, backward.bind("_wide", widened, "cpu")), "backward in float64"
    )
    agree(trial, "grads", "wide_grads", "the gradient", gradient=True, same_dtype=False, precision=_coarsest(backward))


def _against_twin(trial: Trial, backward: Backward) -> None:
    found: list[str | None] = []
    for side, names in zip(("wide", "own"), run_twin(trial), strict=True):
        incoming = backward.bind("_wide", widened, "cpu") if side == "wide" else backward.bind()
        raises = names is None or trial.probe(f"{side}_grads", backward.source(side, names, incoming))
        found.append(None if raises else f"{side}_grads")
    if not any(found):
        raise Skipped("the reference has no gradient")
    agree_with_twin(trial, "grads", found[0], found[1], "the gradient", gradient=True, precision=_coarsest(backward))


def _with_ties(spec: TensorSpec) -> TensorSpec:
    if not spec.fixed and isinstance(spec.values, Recipe) and spec.values.distribution == "normal":
        return replace(spec, values=spec.values._replace(distribution="ties"))
    return spec


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    # A random op draws other numbers in float64.
    chosen = None if target.op.is_random(case) and is_narrow(draw.dtype) else with_gradients(draw, case)
    differenced = not is_narrow(draw.dtype) or float64 not in target.capabilities.dtypes
    if not (chosen and differenced and draw.flag(0.3, "grad")):
        return chosen
    every = tuple(name for name, spec in case.tensors.items() if spec.differentiable)
    return with_setup(chosen.map_tensors(lambda _, spec: _with_ties(spec)), grad=every, grad_ties=True)


def check(trial: Trial) -> None:
    got = trial.baseline("got", trial.call())
    backward = Backward.of(trial, got)
    if backward.incoming:
        trial.baseline("grads", backward.source(got), "backward")
    dtypes = {spec.dtype for spec in trial.case.tensors.values()} | {leaf.dtype for leaf in trial.leaves(got)}
    narrow, has_float64 = set(filter(is_narrow, dtypes)), float64 in trial.target.capabilities.dtypes
    if not narrow or (narrow == {float32} and not has_float64 and (trial.setup.get("grad_ties") or not trial.op.twin)):
        return _against_differences(trial, backward)
    if not backward.incoming or trial.op.is_random(trial.case) or not (has_float64 or trial.op.twin):
        raise Skipped("there is no gradient in float64 to compare with")
    return (_against_twin if trial.op.twin else _against_float64)(trial, backward)


LAW = Law(
    "gradient",
    check,
    lambda op, has: "backward" in has.features,
    prepare,
    dtypes=(float64, complex128, float32, float16, bfloat16, complex64),
    style=lambda style: style.calm,
    cost=2,
)
