"""Inputs are unchanged and unaliased, unless declared, and the same call gives the same result."""

from torch_strategies.accuracy import COPY

from ..compare.judge import identical
from ._agree import agree
from ._law import Law
from ._trial import Trial


def check(trial: Trial) -> None:
    tensors = trial.case.tensors
    trial.do(f"first = {trial.call()}", "first", *tensors, check="the call", refusable=True)
    for name, spec in tensors.items():
        (after,) = trial.leaves(name)
        if after.shape != spec.shape or not identical(after.array, spec.array, signed_zero=True).all():
            agree(trial, name, trial.bind(f"{name}_before", spec), "an input after the call", accuracy=COPY)
    parts = [leaf for leaf in trial.leaves("first") if leaf.is_tensor and "strided" in str(leaf.value.layout)]
    for leaf in () if trial.op.aliasing else parts:
        for name in (name for name, spec in tensors.items() if spec.numel and leaf.value.numel()):
            apart = f"first{leaf.path}.untyped_storage() is not {name}.untyped_storage()"
            trial.require(apart, "aliasing", f"the result shares memory with {name}")
    agree(trial, trial.run("second", trial.call(), "the second call"), "first", "the second call")


LAW = Law("purity", check)
