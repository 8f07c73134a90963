"""Linear layers, and the layers that only reshape."""

import math
from typing import Any

from ..accuracy import COPY
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import FLOATS, INEXACT, Array
from ..entry import Batch, Generator, leading
from ..ops._dense import BILINEAR, bilinear, linear
from ._module import built, module


def _state(draw: Draw, bias: bool, outputs: int, *inputs: int) -> dict[str, Any]:
    return {"weight": draw.tensor((outputs, *inputs)), "bias": OMIT if bias is False else draw.tensor((outputs,))}


def _linear(lazy: bool) -> Generator:
    def generate(draw: Draw) -> Case:
        inputs, outputs, bias = draw.size(), draw.size(), draw.option(False, True)
        call = args(input=draw.tensor((*draw.shape(0, 3), inputs)))
        init = {"in_features": OMIT if lazy else inputs, "out_features": outputs, "bias": bias}
        return built(draw, call, init, _state(draw, bias, outputs, inputs))

    return generate


def _bilinear(draw: Draw) -> Case:
    # The constructor demands that in1_features be positive.
    first, second, outputs, samples = draw.size(1), draw.size(), draw.size(), draw.shape(0, 3)
    bias = draw.option(False, True)
    call = args(input1=draw.tensor((*samples, first)), input2=draw.tensor((*samples, second)))
    init = {"in1_features": first, "in2_features": second, "out_features": outputs, "bias": bias}
    return built(draw, call, init, _state(draw, bias, outputs, first, second))


for _name, _lazy in (("Linear", False), ("LazyLinear", True)):
    module(
        f"torch.nn.{_name}",
        _linear(_lazy),
        reference=lambda m, x: linear(x, **m.state),
        functional=lambda case: f"torch.nn.functional.linear({', '.join(case.tensors)})",
        dtypes=INEXACT,
        batch=leading("input", min_rank=2, optional=True),
    )
module(
    "torch.nn.Bilinear",
    _bilinear,
    reference=lambda m, x, y: bilinear(x, y, **m.state),
    functional=lambda case: f"torch.nn.functional.bilinear({', '.join(case.tensors)})",
    accuracy=BILINEAR,
    # A complex parameter is refused, because the function has no derivative for it.
    dtypes=FLOATS,
    batch=leading("input1", "input2", min_rank=2, optional=True),
)


def _identity(draw: Draw) -> Case:
    return built(draw, args(input=draw.tensor(draw.shape())), {"unused": draw.option(54, "anything")})


def _flatten(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    if x.ndim > 1 and not draw.flag(0.8):
        return built(draw, args(input=x), {})
    start, end = sorted((draw.dim(x.ndim), draw.dim(x.ndim)), key=lambda dim: dim % max(x.ndim, 1))
    return built(draw, args(input=x), {"start_dim": start, "end_dim": draw.maybe(end, 0.7)})


def _flattened(m: Any, x: Array) -> Array:
    shape = x.shape or (1,)
    start, end = m.init.get("start_dim", 1) % len(shape), m.init.get("end_dim", -1) % len(shape) + 1
    return x.reshape(*shape[:start], math.prod(shape[start:end]), *shape[end:])


def _unflatten(draw: Draw) -> Case:
    after, sizes, before = draw.shape(0, 2), list(draw.shape(1, 3)), draw.shape(0, 2)
    x = draw.tensor((*before, math.prod(sizes), *after))
    if all(sizes) and draw.flag(0.3):
        sizes[draw.integer(0, len(sizes) - 1)] = -1
    init = {"dim": len(before) - x.ndim * draw.flag(0.4), "unflattened_size": draw.choice([tuple, list])(sizes)}
    return built(draw, args(input=x), init)


def _unflattened(m: Any, x: Array) -> Array:
    dim, sizes = m.init["dim"] % x.ndim, m.init["unflattened_size"]
    sizes = [x.shape[dim] // -math.prod(sizes) if size == -1 else size for size in sizes]
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def _unless_first_dim_is_reshaped(case: Case) -> Batch | None:
    rank = case.tensors["input"].ndim
    return Batch({"input": 0}) if rank and case.init.get("start_dim", case.init.get("dim", 1)) % rank else None


module("torch.nn.Identity", _identity, reference=lambda m, x: x, accuracy=COPY, aliasing=True, batch=leading("input"))
for _name, _inputs, _reference in (("Flatten", _flatten, _flattened), ("Unflatten", _unflatten, _unflattened)):
    module(
        f"torch.nn.{_name}",
        _inputs,
        reference=_reference,
        accuracy=COPY,
        aliasing=True,
        batch=_unless_first_dim_is_reshaped,
    )
