"""The op agrees with an independent definition; without one, low precision agrees with float64."""

from functools import partial

import numpy as np

from torch_strategies.capability import Capabilities
from torch_strategies.case import Case
from torch_strategies.draw import Draw
from torch_strategies.dtype import DType, float64
from torch_strategies.entry import Op
from torch_strategies.source import observed_source

from ..compare.judge import Expectation
from ._agree import Comparison, Nearby, agree, wrong_structure
from ._law import Law, Target
from ._oracle import Oracle
from ._trial import Trial
from ._twin import agree_with_twin, run_twin
from ._widen import is_narrow, wide_call, with_defaults


def applies(op: Op, has: Capabilities) -> bool:
    if op.loop and not op.reference:
        # It is defined by its loop, which the foreach property compares it with, and whose op has a reference.
        return False
    return bool(op.reference or op.twin) or (
        not op.random and float64 in has.dtypes and any(map(is_narrow, has.dtypes))
    )


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    return case if target.op.reference or target.op.twin or is_narrow(draw.dtype) else None


def _due_dtype(trial: Trial, index: int) -> DType | None:
    op, promoted = trial.op, trial.op.compute_dtype(trial.case)
    if op.returns:
        declared = op.returns(trial.case)
        return declared if isinstance(declared, DType) else declared[index]
    return op.result(promoted) if op.result and promoted else None


def check(trial: Trial) -> None:
    op = trial.op
    call = (
        observed_source(op.identity, trial.case, trial.bare_call(), device=trial.device)
        if op.identity
        else trial.call()
    )
    got = trial.baseline("got", call)
    if op.twin:
        wide, own = run_twin(trial)
        return agree_with_twin(
            trial, got, None if wide is None else "wide", None if own is None else "own", "the result"
        )
    if op.reference is None:
        return agree(
            trial,
            got,
            trial.baseline("wide", wide_call(trial)[0], "the call in float64"),
            "the result",
            same_dtype=False,
        )
    oracle = Oracle(op, with_defaults(trial))
    parts, results, nearby = trial.leaves(got), oracle.results(), Nearby(oracle.nearby)
    if len(parts) != len(results):
        return wrong_structure(trial, got, "the result", len(parts), len(results))
    for index, (leaf, result) in enumerate(zip(parts, results, strict=True)):
        if leaf.is_tensor and (due := _due_dtype(trial, index)):
            message = f"the result has dtype {leaf.dtype}, but should have {due}"
            if not trial.require(f"got{leaf.path}.dtype == {due}", "promotion", message):
                continue
        comparison = Comparison(trial, got, leaf, "the result" + leaf.path * leaf.path.startswith("['"))
        if np.ma.is_masked(result) and result.shape == leaf.shape:
            # A reference masks the elements that the documentation leaves undefined.
            comparison.got = np.where(
                np.ma.getmaskarray(result), leaf.dtype.round(np.nan if leaf.dtype.inexact else 0), comparison.got
            )
            result = np.ma.filled(result * 1.0 if leaf.dtype.inexact else result, np.nan if leaf.dtype.inexact else 0)
        referee = partial(oracle.referee, got=comparison.got) if op.referee else None
        expectation = Expectation(
            np.ma.getdata(result), other_readings=partial(oracle.other_readings, index), referee=referee
        )
        comparison.against(expectation, [nearby], index)


LAW = Law("reference", check, applies, prepare, style=lambda style: style.threaded, cost=0.5)
