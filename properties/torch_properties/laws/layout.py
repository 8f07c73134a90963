"""Strides, offset, memory format and lazy bits change neither values nor gradients, and cause no error."""

from dataclasses import replace

from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.layout import PLAIN

from ._agree import agree
from ._law import Law, Target
from ._paths import Backward, agree_in_gradients, expected_gradients, sometimes_with_gradients
from ._trial import Trial


def _plain(spec: TensorSpec) -> TensorSpec:
    return spec.laid_out(PLAIN)


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    case = sometimes_with_gradients(draw, target, case)
    odd = any(spec.layout.tags(spec.shape) for spec in case.tensors.values())
    return case if (odd or case.setup.get("grad_output", PLAIN) != PLAIN) and not target.op.is_random(case) else None


def check(trial: Trial) -> None:
    plain = trial.copies("plain", _plain)
    expected = trial.baseline("expected", trial.call(plain))
    got = trial.run("got", trial.call(), "the strided call")
    agree(trial, got, expected, "the strided call")
    backward = Backward.of(trial, expected)
    if expected_gradients(backward, expected, plain, backward.bind("_plain", _plain)):
        agree_in_gradients(backward, got, "the strided call")


LAW = Law(
    "layout",
    check,
    lambda op, has: op.random is not True and "tensors" in has.features,
    prepare,
    style=lambda style: replace(style, odd_layouts=(0.5, 0.9)),
    cost=1.3,
)
