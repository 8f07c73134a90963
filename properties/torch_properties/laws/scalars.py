"""A Python scalar agrees with a 0-d tensor, and shape and dtype follow broadcasting and promotion."""

import numpy as np

from torch_strategies.case import SCALARS, Case, TensorSpec, common_dtype
from torch_strategies.draw import Draw
from torch_strategies.dtype import scalar_dtype

from ._agree import agree
from ._law import Law, Target
from ._trial import Trial


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    """Mostly cases that have a Python scalar, which the generators give to only one in five."""
    has_scalar = any(isinstance(case.arguments.get(name), SCALARS) for name in target.op.operands)
    return None if not has_scalar and draw.flag(0.8) else case


def check(trial: Trial) -> None:
    op, case = trial.op, trial.case
    got = trial.baseline("got", trial.call())
    shape, promoted = np.broadcast_shapes(*(spec.shape for spec in case.tensors.values())), op.compute_dtype(case)
    for leaf in trial.leaves(got):
        message = f"the result has shape {leaf.shape}, but should have {shape}"
        trial.require(f"got{leaf.path}.shape == {shape}", "broadcasting", message, informative=True)
        if op.result and promoted:
            message = f"the result has dtype {leaf.dtype}, but should have {op.result(promoted)}"
            trial.require(f"got{leaf.path}.dtype == {op.result(promoted)}", "promotion", message)
    operands = {name: case.arguments.get(name) for name in op.operands}
    boxed = {
        name: TensorSpec((), scalar_dtype(value).widest, scalar_dtype(value).widest.round(value))
        for name, value in operands.items()
        if isinstance(value, SCALARS)
    }
    if boxed and common_dtype(*(operands | boxed).values()) is common_dtype(*operands.values()):
        rename = {name: trial.bind(f"{name}_0d", spec) for name, spec in boxed.items()}
        expected = trial.baseline("expected", trial.call(rename), "the call with a 0-d tensor")
        agree(trial, got, expected, "a Python scalar against a 0-d tensor")


LAW = Law("scalars", check, lambda op, has: op.elementwise and len(op.operands) > 1 and op.random is not True, prepare)
