"""Dropout functions."""

from collections.abc import Callable

from ..accuracy import ELEMENTWISE
from ..case import Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS
from ._dropout import ALPHA, CHANCES, FEATURE, FEATURE_ALPHA, ONE_D, PLAIN, THREE_D, TWO_D, Kind, dropout_facts


def _chance(flag: str, default: bool) -> Callable[[Case], float]:
    return lambda case: case.arguments.get("p", 0.5) if case.arguments.get(flag, default) is not False else 0


def _functional(name: str, kind: Kind) -> None:
    def generate(draw: Draw) -> Case:
        # The alpha forms do not train by default.
        training = not draw.flag(0.25)
        spelled = training if training == kind.alpha else draw.maybe(training)
        return args(input=kind.input(draw)).options(p=draw.option(*CHANCES), training=spelled)

    op(f"torch.nn.functional.{name}", generate, **dropout_facts(kind, _chance("training", not kind.alpha)))


def _positional(name: str, kind: Kind, result: str = "r") -> None:
    def generate(draw: Draw) -> Case:
        return args(input=kind.input(draw), p=draw.choice(CHANCES), train=not draw.flag(0.25))

    op(f"torch.{name}", generate, **dropout_facts(kind, _chance("train", True), result))


_functional("dropout", PLAIN)
_functional("dropout1d", ONE_D)
_functional("dropout2d", TWO_D)
_functional("dropout3d", THREE_D)
_functional("alpha_dropout", ALPHA)
_functional("feature_alpha_dropout", FEATURE_ALPHA)
_positional("dropout", PLAIN)
_positional("feature_dropout", FEATURE)
_positional("alpha_dropout", ALPHA)
_positional("feature_alpha_dropout", FEATURE_ALPHA)
_positional("native_dropout", PLAIN, "r[0]")


def _backward(draw: Draw) -> Case:
    shape = draw.shape()
    return args(grad=draw.tensor(shape), mask=draw.mask(shape), scale=draw.choice([2.0, 1.25, 1.0, 0.0, 100.0]))


op(
    "torch.ops.aten.native_dropout_backward",
    _backward,
    reference=lambda grad, mask, scale: grad * mask * scale,
    accuracy=ELEMENTWISE,
    elementwise=True,
    dtypes=FLOATS,
)
