"""What dense layers share: their parameters, and their definitions."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import OMIT, Case, TensorSpec
from ..draw import Draw
from ..dtype import Array
from ..value import Range

T = TypeVar("T")

# x1 A x2 is two products, one after the other.
BILINEAR = ACCUMULATING.but(degree=3, stepwise=True, terms=lambda case: math.prod(case.tensors["weight"].shape[1:]))


def parameter(draw: Draw, *shape: int) -> TensorSpec:
    """One of the many parameters of a deep layer, scaled to its fan-in as after initialisation.

    Only a few may hold special values; otherwise nearly every result would be NaN throughout. That choice has a
    stream of its own, so that shrinking a layer away leaves the options that are drawn later as they were.
    """
    reach = 2 / math.sqrt(max(shape[-1], 1)) if len(shape) == 2 else 1
    return draw.tensor(shape, typical=Range(-reach, reach), calm=not draw.flag(0.08, "wild"))


def dense_state(draw: Draw, inputs: int, outputs: int, bias: Any) -> dict[str, Any]:
    """A Linear's parameters, given its `bias` argument."""
    weight = parameter(draw, outputs, inputs)
    return {"weight": weight, "bias": OMIT if bias is False else parameter(draw, outputs)}


def prefixed(prefix: str, state: Mapping[str, T]) -> dict[str, T]:
    """A submodule's state under the keys that its parent gives it."""
    return {f"{prefix}.{key}": value for key, value in state.items()}


def part(prefix: str, state: Mapping[str, T]) -> dict[str, T]:
    """The inverse of `prefixed`."""
    return {key.removeprefix(f"{prefix}."): value for key, value in state.items() if key.startswith(f"{prefix}.")}


def linear(x: Array, weight: Array, bias: Array | None = None) -> Any:
    return x @ weight.T if bias is None else x @ weight.T + bias


def bilinear(x: Array, y: Array, weight: Array, bias: Array | None = None) -> Any:
    product = np.einsum("...oj,...j->...o", np.tensordot(x, weight, (-1, 1)), y)
    return product if bias is None else product + bias


def dropout_rate(draw: Draw) -> float:
    """Mostly 0. With 1, dropout is certain, so a reference can tell where it is applied."""
    return draw.choice([0.0] * 6 + [0.25, 1.0])


def layer_options(init: Mapping[str, Any]) -> Mapping[str, Any]:
    """A module's constructor arguments, or those of the layer that it stacks."""
    layer = init.get("encoder_layer") or init.get("decoder_layer")
    return layer.kwargs if layer else init


def drops_at_random(case: Case) -> bool:
    rate = layer_options(case.init).get("dropout", case.arguments.get("dropout_p", 0))
    return bool(0 < rate < 1 and case.training is not False and case.kwargs.get("training", True))


def random_has_no_reference(law: str, case: Case) -> str | None:
    return "dropout is random" if law == "reference" and drops_at_random(case) else None
