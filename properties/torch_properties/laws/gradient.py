"""Backward agrees with finite differences in float64 and complex128, and with float64 in lower precisions."""

from torch_strategies.dtype import bfloat16, complex64, complex128, float16, float32, float64

from ._agree import agree
from ._derivative import bind_directions, define_line, dot, matches_differences
from ._failure import Skipped
from ._law import Law
from ._paths import Backward, noise, with_gradients
from ._trial import Trial
from ._widen import is_narrow, wide_call, widened


def _against_differences(trial: Trial, backward: Backward) -> None:
    directions = bind_directions(trial)
    if backward.incoming:
        trial.run(
            "slope", dot({f"grads[{index}]": step for index, step in enumerate(directions.values())}, trial), "backward"
        )
    else:
        # A result that takes no gradient claims not to depend on these inputs.
        parts = [(i, leaf) for i, leaf in enumerate(trial.leaves("got")) if leaf.is_tensor and leaf.dtype.inexact]
        backward = Backward(trial, {i: noise(trial, leaf.shape, leaf.dtype, i) for i, leaf in parts})
        trial.run("slope", "0.0", "backward")
    if not backward.incoming:
        raise Skipped("the result has no floating-point part")
    define_line(backward, "got", directions)
    matches_differences(trial, "slope", "f", "the gradient")


def _against_float64(trial: Trial, backward: Backward) -> None:
    if not backward.incoming:
        raise Skipped("the result takes no gradient")
    call, rename = wide_call(trial)
    wide = trial.baseline("wide", call, "the call in float64")
    parts = trial.leaves(wide)
    if len(parts) <= max(backward.incoming) or any(
        parts[i].shape != spec.shape for i, spec in backward.incoming.items()
    ):
        raise Skipped("the result's shape depends on the precision")
    trial.baseline(
        "wide_grads", backward.source(wide, rename, backward.bind("_wide", widened, "cpu")), "backward in float64"
    )
    coarsest = max((spec.dtype for spec in backward.incoming.values()), key=lambda dtype: dtype.eps)
    agree(trial, "grads", "wide_grads", "the gradient", gradient=True, same_dtype=False, precision=coarsest)


def check(trial: Trial) -> None:
    got = trial.baseline("got", trial.call())
    backward = Backward.of(trial, got)
    if backward.incoming:
        trial.baseline("grads", backward.source(got), "backward")
    dtypes = [spec.dtype for spec in trial.case.tensors.values()] + [leaf.dtype for leaf in trial.leaves(got)]
    narrow = any(map(is_narrow, dtypes))
    if narrow and trial.op.is_random(trial.case):
        raise Skipped("a random op draws other numbers in float64")
    (_against_float64 if narrow else _against_differences)(trial, backward)


LAW = Law(
    "gradient",
    check,
    lambda op, has: "backward" in has.features,
    lambda draw, target, case: (
        None if target.op.is_random(case) and is_narrow(draw.dtype) else with_gradients(draw, case)
    ),
    dtypes=(float64, complex128, float32, float16, bfloat16, complex64),
    style=lambda style: style.calm,
    cost=2,
)
