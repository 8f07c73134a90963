"""What the ops that move elements without computing on them share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..accuracy import COPY
from ..case import Case, Named, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import Array
from ..entry import Batch, Generator, Op
from ..layout import Shape
from ..traits import largest

Reference = Callable[..., Any]
# An element that is read many times has its gradient added up in place, one term after another.
REREAD = COPY.but(stepwise=True, terms=largest)
_SHARES_MEMORY = "all(v.untyped_storage() is {input}.untyped_storage() for v in (r if type(r) is tuple else [r]))"


def moving(name: str, inputs: str | Generator, reference: Reference, **facts: Any) -> Op:
    """An op whose result has the dtype of its argument `input`."""
    usual: dict[str, Any] = {"accuracy": COPY, "operands": ["input"], "result": lambda dtype: dtype}
    return op(name, inputs, reference=reference, **usual | facts)


def view(name: str, inputs: Generator, reference: Reference, *, copy: bool = False, **facts: Any) -> None:
    """An op whose results must share memory with `input`. With `copy`, also its `_copy` form, whose results must not."""
    moving(
        name,
        inputs,
        lambda *arguments, **options: (reference(*arguments, **options), True),
        identity=f"(r, {_SHARES_MEMORY})",
        aliasing=True,
        **facts,
    )
    if copy:
        moving(f"torch.{name.rpartition('.')[2]}_copy", inputs, reference, **facts | {"aliases": ()})


def embedding(name: str, viewed: Generator, part: Reference, **facts: Any) -> None:
    """An op that gives a copy of `input` with `src` in place of a view, whose inputs and reference it takes."""

    def generate(draw: Draw) -> Case:
        case = viewed(draw)
        x, *more = case.args.values()
        shape = part(numbered(x.shape), *more, **case.kwargs).shape
        return replace(case, args={"input": x, "src": draw.tensor(shape)} | case.args)

    def reference(x: Array, src: Array, *more: Any, **options: Any) -> Array:
        result = x.flatten()
        result[part(numbered(x.shape), *more, **options)] = src
        return result.reshape(x.shape)

    moving(name, generate, reference, **facts)


def one_tensor(min_rank: int = 0, max_rank: int = 5) -> Generator:
    return lambda draw: args(input=draw.tensor(draw.shape(min_rank, max_rank)))


def writable(draw: Draw, shape: Shape) -> TensorSpec:
    """A tensor to be changed in place, which no two elements may share memory in."""
    return draw.tensor(shape, layout=draw.layout(expandable=False))


def with_dim(draw: Draw, *, min_rank: int = 1, nonempty: bool = False) -> tuple[TensorSpec, int, int]:
    """A tensor, one of its dims, and that dim's length."""
    shape = draw.shape(min_rank)
    dim = draw.dim(len(shape))
    length = max(shape[dim], int(nonempty)) if shape else 1
    return draw.tensor(resized(shape, dim, length)), dim, length


def resized(shape: Shape, dim: int, length: int) -> Shape:
    return tuple(length if d == dim % len(shape) else size for d, size in enumerate(shape))


def either_end(draw: Draw, position: int, length: int) -> int:
    """`position`, sometimes counted from the end."""
    return position - length * (position < length and draw.flag(0.3))


def distinct_dims(draw: Draw, rank: int, count: int) -> list[int]:
    rest = list(range(rank))
    return [either_end(draw, rest.pop(draw.integer(0, len(rest) - 1)), rank) for _ in range(count)]


def offset(draw: Draw, reach: int) -> int:
    """A signed distance: mostly a short one, or else up to just past `reach`."""
    distance = draw.integer(0, reach + 1 if draw.flag(0.4) else 2)
    return -distance if draw.flag() else distance


def bounds(draw: Draw, length: int) -> slice:
    """A slice with a positive step, whose ends may be missing, negative or out of range."""
    low, high = sorted(draw.integer(0, length) for _ in range(2))
    low, high = max(min(low, high - 1), 0), max(high, min(length, 1))
    if draw.flag(0.3):
        low, high = draw.choice(
            [(low - length, high), (low, high - length - 1), (-length - 2, length + 2), (high + 1, low)]
        )
    start, end = (place if draw.flag(0.6) else None for place in (low, high))
    return slice(start, end, draw.choice([None, None, 1, 2, 3, length + 1]))


def along(x: Array, dim: int, index: Any) -> Array:
    return x[(*[slice(None)] * (dim % x.ndim), index, ...)]


def numbered(shape: Sequence[int]) -> Array:
    """Each element's place in the flattened tensor."""
    return np.arange(math.prod(shape)).reshape(shape)


def memory_format(draw: Draw, rank: int, *, preserve: bool = True) -> Any:
    formats = ["contiguous_format", *["preserve_format"] * preserve]
    formats += {4: ["channels_last"] * 3, 5: ["channels_last_3d"] * 3}.get(rank, [])
    return draw.maybe(Named(f"torch.{draw.choice(formats)}"), 0.7)


def apart_from(**defaults: Any) -> Callable[[Case], Batch | None]:
    """Samples lie along a dim that the given arguments do not name, in all the tensors of the highest rank."""

    def batch(case: Case) -> Batch | None:
        named = [case.arguments.get(name, default) for name, default in defaults.items()]
        rank = max(spec.ndim for spec in case.tensors.values())
        if None in named or rank < 2:
            return None
        shapes = {name: spec.shape for name, spec in case.tensors.items() if spec.ndim == rank}
        for dim in sorted(set(range(rank)) - set(np.hstack(named) % rank)):
            sizes = {shape[dim] for shape in shapes.values()}
            if len(sizes) == 1 and min(sizes) > 1:
                return Batch(dict.fromkeys(shapes, dim), dim)
        return None

    return batch
