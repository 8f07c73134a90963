"""Comparing with a reference that is itself written in torch, as users' references are.

It runs in float64 for the right answer, and at the case's own dtype to learn what rounding and overflow it shares.
"""

import numpy as np

from torch_strategies.dtype import DType
from torch_strategies.layout import PLAIN

from ..compare.judge import Expectation
from ._agree import Comparison, Nearby, rerun_nearby, wrong_dtype, wrong_structure
from ._failure import Skipped
from ._trial import Trial
from ._widen import wide_call


def run_twin(trial: Trial) -> tuple[dict[str, str] | None, dict[str, str] | None]:
    """Put the reference's results in `wide` and `own`. Gives the tensors' names for each, or None where it raised."""
    twin = trial.op.twin
    assert twin is not None
    call, wide_names = wide_call(trial, twin)
    own_names = trial.copies("own", lambda spec: spec.laid_out(PLAIN))
    errors = trial.probe("wide", call), trial.probe("own", trial.call(own_names, op=twin))
    if all(errors):
        raise Skipped(f"the reference raises {type(errors[0]).__name__}")
    return None if errors[0] else wide_names, None if errors[1] else own_names


def agree_with_twin(
    trial: Trial,
    got: str,
    wide: str | None,
    own: str | None,
    check: str,
    *,
    gradient: bool = False,
    precision: DType | None = None,
) -> None:
    best = wide or own
    assert best is not None
    ours, theirs = trial.leaves(got), trial.leaves(best)
    if len(ours) != len(theirs):
        return wrong_structure(trial, got, check, len(ours), len(theirs))
    narrow = trial.leaves(own or best)
    if gradient and not all(
        np.isfinite(leaf.array).all() for leaf in (*theirs, *narrow, *trial.leaves("wide" if wide else "own"))
    ):
        raise Skipped("the reference or its gradient is not finite")
    # The gap between the reference's two precisions counts like the gap between two nearby inputs.
    gap = Nearby(lambda seed, _: [leaf.array for leaf in (narrow if seed % 2000 else theirs)])
    sides = [gap, *(rerun_nearby(trial, side, gradient) for side in (wide, own, gradient and got) if side)]
    for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        if own and mine.is_tensor and mine.dtype is not narrow[index].dtype:
            return wrong_dtype(trial, got + mine.path, own + other.path, check)
        comparison = Comparison(trial, got, mine, check, gradient=gradient, through=[precision], paths=1 if wide else 2)
        if (
            mine.dtype.inexact
            and mine.shape == other.shape
            and not any(np.isnan(s.array).any() for s in trial.case.tensors.values())
        ):
            # Where the reference makes NaN out of numbers, it defines nothing.
            comparison.got = np.where(np.isnan(other.array), other.array, comparison.got)
        comparison.against(Expectation(other.array), sides, index, best + other.path, other.is_tensor)
