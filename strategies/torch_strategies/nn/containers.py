"""Sequential stacks of layers whose shapes fit, and the bases and containers that compute nothing."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..accuracy import NORMWISE
from ..case import OMIT, Built, Case, args
from ..catalog import leave_out
from ..draw import Draw
from ..dtype import FLOATS, Array, DType
from ..entry import leading
from ..ops._dense import dense_state, linear, parameter, part, prefixed
from ._module import built, module
from ._stack import ACTIVATION_MODULES, activate, layer_norm, norm_state, standardised

# A layer, its state, and the channels and length of the (samples, channels, length) tensor that it gives.
Layer = tuple[Built, dict[str, Any], tuple[int, int]]


def _linear(draw: Draw, channels: int, length: int) -> Layer:
    outputs, bias = draw.size(1, 17), not draw.flag(0.3)
    layer = Built("torch.nn.Linear", (length, outputs), {"bias": bias})
    return layer, dense_state(draw, length, outputs, bias), (channels, outputs)


def _convolution(draw: Draw, channels: int, length: int) -> Layer:
    outputs, padding, bias = draw.size(1, 9), draw.integer(0, 1), not draw.flag(0.3)
    kernel = draw.integer(1, min(3, length + 2 * padding))
    layer = Built("torch.nn.Conv1d", (channels, outputs, kernel), {"padding": padding, "bias": bias})
    state = {"weight": parameter(draw, outputs, channels, kernel), "bias": parameter(draw, outputs) if bias else OMIT}
    return layer, state, (outputs, length + 2 * padding - kernel + 1)


def _norm(draw: Draw, channels: int, length: int) -> Layer:
    # The norms over channels refuse a single value for each.
    kind = draw.choice(["LayerNorm", "GroupNorm", "InstanceNorm1d"] if length > 1 else ["LayerNorm"])
    if kind == "LayerNorm":
        return Built("torch.nn.LayerNorm", (length,)), norm_state(draw, length), (channels, length)
    groups = [draw.choice([n for n in range(1, channels + 1) if channels % n == 0])] * (kind == "GroupNorm")
    layer = Built(f"torch.nn.{kind}", (*groups, channels), {"affine": True})
    return layer, norm_state(draw, channels), (channels, length)


def _activation(draw: Draw, channels: int, length: int) -> Layer:
    return draw.choice(ACTIVATION_MODULES), {}, (channels, length)


def _sequential(draw: Draw) -> Case:
    length, channels, samples = draw.size(1, 33), draw.size(1, 17), draw.size(high=9)
    layers: list[Layer] = []
    if draw.flag(0.25):
        rows = draw.size(1, 17)
        x = draw.indices((samples, channels), 0, rows)
        layers.append(
            (Built("torch.nn.Embedding", (rows, length)), {"weight": draw.tensor((rows, length))}, (channels, length))
        )
    else:
        x = draw.tensor((samples, channels, length))
    for _ in range(draw.choice([2, 1, 3, 4])):
        make = draw.choice([_linear, _convolution, _norm, _activation])
        layers.append(make(draw, channels, length))
        channels, length = layers[-1][2]
        if make in (_linear, _convolution) and draw.flag(0.2):
            # Neither layer needs its output for backward, so it may be overwritten.
            layers.append((Built("torch.nn.ReLU", (), {"inplace": True}), {}, (channels, length)))
    state = {key: spec for index, layer in enumerate(layers) for key, spec in prefixed(str(index), layer[1]).items()}
    return built(draw, args(input=x), {"args": [layer[0] for layer in layers]}, state)


def _convolved(layer: Built, state: Mapping[str, Array], x: Array, precision: DType) -> Any:
    padded = np.pad(x, ((0, 0), (0, 0), (layer.kwargs["padding"],) * 2))
    windows = sliding_window_view(padded, layer.args[2], -1)
    return (np.einsum("nclk,ock->nlo", windows, state["weight"]) + state.get("bias", 0)).swapaxes(1, 2)


def _group_normed(layer: Built, state: Mapping[str, Array], x: Array, precision: DType) -> Any:
    """An instance norm has a group for each channel."""
    groups = x.reshape(len(x), layer.args[0], x.shape[1] // layer.args[0] * x.shape[2])
    return standardised(groups, precision).reshape(x.shape) * state["weight"][:, None] + state["bias"][:, None]


_DEFINITIONS: dict[str, Callable[[Built, Mapping[str, Array], Array, DType], Any]] = {
    "torch.nn.Linear": lambda _, state, x, precision: linear(x, **state),
    "torch.nn.Conv1d": _convolved,
    "torch.nn.LayerNorm": lambda _, state, x, precision: layer_norm(x, state, precision),
    "torch.nn.GroupNorm": _group_normed,
    "torch.nn.InstanceNorm1d": _group_normed,
    "torch.nn.Embedding": lambda _, state, x, precision: state["weight"][x],
}


def _reference(m: Any, x: Array, *, precision: DType) -> Array:
    for index, layer in enumerate(m.init["args"]):
        definition = _DEFINITIONS.get(layer.path)
        x = definition(layer, part(str(index), m.state), x, precision) if definition else activate(layer, x)
    return x


module(
    "torch.nn.Sequential",
    _sequential,
    reference=_reference,
    accuracy=NORMWISE.but(degree=4, stepwise=True, floor=1),
    dtypes=FLOATS,
    batch=leading("input"),
    traits=lambda case: {"layers": [layer.path.rpartition(".")[2] for layer in case.init["args"]]},
    cost=2,
)

leave_out(
    "a base class, with no forward of its own",
    *(f"torch.nn.{name}" for name in ("Module", "Container", "RNNBase", "RNNCellBase")),
)
leave_out(
    "a container that only holds its items, with no forward",
    *(f"torch.nn.{name}" for name in ("ModuleList", "ModuleDict", "ParameterList", "ParameterDict")),
)
leave_out("it spreads a batch over several accelerators, and a case runs on one", "torch.nn.DataParallel")
