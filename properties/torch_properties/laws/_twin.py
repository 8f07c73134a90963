"""Comparing with a reference that is itself written in torch, as users' references are.

It runs in float64 for the right answer, and at the case's own dtype to learn what rounding and overflow it shares.
"""

import numpy as np

from torch_strategies.dtype import DType, float32, int32, int64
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


def _is_finite(trial: Trial) -> bool:
    return all(np.isfinite(spec.array).all() for spec in trial.case.tensors.values())


def _has_ties(trial: Trial) -> bool:
    """Whether an index, as from a sort or an argmax, may have several right values."""
    return any(spec.dtype.inexact and np.unique(spec.array).size < spec.numel for spec in trial.case.tensors.values())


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
    if gradient and not any(leaf.array.size for leaf in trial.leaves("got")) and not _is_finite(trial):
        raise Skipped("whether 0 * inf comes up for an empty result depends on where the code returns early")
    # Where the reference makes NaN out of numbers it defines nothing, nor how far that NaN may spread.
    undefined = any(np.isnan(leaf.array).any() for leaf in theirs) and not any(
        np.isnan(spec.array).any() for spec in trial.case.tensors.values()
    )
    # The gap between the reference's two precisions counts like the gap between two nearby inputs.
    gap = Nearby(lambda seed, _: [leaf.array for leaf in (narrow if seed % 2000 else theirs)])
    sides = [gap, *(rerun_nearby(trial, side, gradient) for side in (wide, own, gradient and got) if side)]
    changed = [f"{name} after the call" for name in trial.op.mutated(trial.case)]
    returned = len(ours) - len(changed)
    names = [*(f"part {index} of {check}" if returned > 1 else check for index in range(returned)), *changed]
    for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        what = f"{check} of {trial.setup['grad'][index]}" if gradient else names[index]
        # A reference that answers in float64 whatever it is given says nothing about the dtype.
        due = narrow[index].dtype
        if own and mine.is_tensor and mine.dtype is not due and not (mine.dtype.inexact and due is mine.dtype.widest):
            return wrong_dtype(trial, got + mine.path, own + narrow[index].path, what)
        if mine.dtype in (int32, int64) and mine.shape == other.shape and _has_ties(trial):
            continue
        # Kernels hold their constants and tables in float32, so float64 is judged no more finely than that.
        through = [precision, float32]
        comparison = Comparison(trial, got, mine, what, gradient=gradient, through=through, paths=1 if wide else 2)
        if undefined and mine.dtype.inexact and mine.shape == other.shape:
            comparison.got = np.where(np.isnan(other.array) | np.isnan(mine.array), other.array, comparison.got)
        comparison.against(Expectation(other.array), sides, index, best + other.path, other.is_tensor)
