"""What ops over spatial dims share: per-dim arguments, sliding windows, and gathering the elements under them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..case import OMIT, Case, TensorSpec
from ..catalog import op
from ..draw import Draw
from ..dtype import Array
from ..entry import Batch, Generator, Op, leading
from ..layout import Layout, Shape

F = "torch.nn.functional"
RANKS = (1, 2, 3)
PADDING = -1  # the position of a tap that lies outside the input
_KERNELS, _STRIDES, _DILATIONS = (2, 1, 3, 3, 2, 1, 3, 4, 5, 7), (1, 2, 1, 2, 3, 1, 4), (1, 1, 1, 1, 2, 2, 3)
_PADDINGS = (0, 1, 0, 1, 1, 2, 3)


class Spatial(NamedTuple):
    """What a function and its module have in common."""

    generate: Generator
    reference: Callable[..., Any]
    facts: dict[str, Any]

    def function(self, name: str, **facts: Any) -> Op:
        return op(name, self.generate, reference=self.reference, **self.facts | facts)


def given(case: Case) -> dict[str, Any]:
    return case.init | case.state | case.arguments


def each(value: Any, rank: int) -> tuple[Any, ...]:
    """A per-dim argument with one item for each dim."""
    return tuple(value) if isinstance(value, list | tuple) else (value,) * rank


def per_dim(draw: Draw, rank: int, table: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(draw.choice(table) for _ in range(rank)) if draw.flag(0.6) else (draw.choice(table),) * rank


def spelled(draw: Draw, values: Sequence[Any], default: Any = OMIT) -> Any:
    """A per-dim argument as a tuple, as one number, or left out if it is the default."""
    if tuple(values) == each(default, len(values)) and not draw.flag(0.15):
        return OMIT
    return values[0] if len(set(values)) == 1 and not draw.flag(0.3) else tuple(values)


def planes(draw: Draw, *, unbatched: bool = True) -> Shape:
    """The batch and channel dims. Only the batch may be empty."""
    channels = draw.size(1)
    return (channels,) if unbatched and draw.flag(0.25) else (draw.size(), channels)


def image(draw: Draw, shape: Shape) -> TensorSpec:
    """Spatial ops have kernels of their own for channels_last, so it is commoner here than other odd layouts."""
    return draw.tensor(shape, layout=Layout("channels_last") if draw.flag(draw.odd_layouts / 2, "odd") else None)


def samples(rank: int, *names: str) -> Callable[[Case], Batch | None]:
    """The optional batch dim in front of the channels and `rank` spatial dims."""
    return leading("input", *names, min_rank=rank + 2, optional=True)


class Axis(NamedTuple):
    """A window that slides along one dim."""

    size: int
    kernel: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def steps(self, ceil_mode: bool = False) -> int:
        """With `ceil_mode` the last window may overhang, but must not start in the padding on the right."""
        room = self.size + 2 * self.padding - self.span
        steps = (-(-room // self.stride) if ceil_mode else room // self.stride) + 1
        return steps - (ceil_mode and (steps - 1) * self.stride >= self.size + self.padding)

    def taps(self, ceil_mode: bool = False) -> Array:
        """The positions under each window, a row for each."""
        starts = np.arange(self.steps(ceil_mode)) * self.stride - self.padding
        return starts[:, None] + np.arange(self.kernel) * self.dilation

    def outside(self, ceil_mode: bool = False) -> Array:
        taps = self.taps(ceil_mode)
        return (taps < 0) | (taps >= self.size)


def axes_of(sizes: Shape, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> list[Axis]:
    """A `stride` of None is the kernel size, as in pooling."""
    parts = (each(part, len(sizes)) for part in (kernel, stride or kernel, padding, dilation))
    return list(map(Axis, sizes, *parts))


def draw_axes(
    draw: Draw, rank: int, *, pooling: bool = False, padded: bool = True, dilated: bool = True, tiny: bool = False
) -> list[Axis]:
    """Windows, and sizes that hold at least one. Pooling pads by at most half a kernel."""
    snug = draw.flag(0.2)
    # Padding and dilation together, on the least input, make windows that read mostly or only padding.
    sparse = snug and not tiny and draw.flag(0.6)
    kernels = per_dim(draw, rank, [k for k in _KERNELS if k <= (2 if tiny else 3 if rank == 3 or sparse else 7)])
    strides = kernels if pooling and draw.flag(0.3) else per_dim(draw, rank, _STRIDES)
    paddings = per_dim(draw, rank, (0,) if tiny or not padded else (1, 2, 3) if sparse else _PADDINGS)
    dilations = per_dim(draw, rank, (1,) if tiny or not dilated else (2, 3) if sparse else _DILATIONS)
    axes = []
    for axis in axes_of(
        draw.shape(rank, rank, low=1, high=2 if tiny else 1 << 30), kernels, strides, paddings, dilations
    ):
        padding = min(axis.padding, axis.kernel // 2 if pooling else 2 if rank == 3 else 3)
        least = axis.span - 2 * padding
        size = axis.size if axis.size >= least else least + axis.size - 1
        axes.append(axis._replace(size=max(least, 1) if snug else size, padding=padding))
    return axes


def sizes_of(axes: Sequence[Axis]) -> Shape:
    return tuple(axis.size for axis in axes)


def window_options(draw: Draw, axes: Sequence[Axis], *, pooling: bool = False) -> dict[str, Any]:
    """`stride`, `padding` and `dilation`, each spelled in some way."""
    _, kernel, stride, padding, dilation = zip(*axes, strict=True)
    return {
        "stride": spelled(draw, stride, kernel if pooling else 1),
        "padding": spelled(draw, padding, 0),
        "dilation": spelled(draw, dilation, 1),
    }


def kernel_size(draw: Draw, axes: Sequence[Axis]) -> Any:
    return spelled(draw, [axis.kernel for axis in axes])


def positions(sizes: Shape, taps: Sequence[Array]) -> Array:
    """Each dim's taps combined into flat positions in a plane, with shape (*windows, taps)."""
    flat, rank = np.zeros((), int), len(sizes)
    for dim, (size, along) in enumerate(zip(sizes, taps, strict=True)):
        # A tap outside the plane makes the whole sum negative. Taps go first, as NumPy is slow along a short last dim.
        offsets = np.where((along >= 0) & (along < size), along * math.prod(sizes[dim + 1 :]), -(1 << 60))
        flat = flat + np.expand_dims(offsets.T.copy(), [d for d in range(2 * rank) if d % rank != dim])
    return np.moveaxis(np.maximum(flat, PADDING).reshape(math.prod(flat.shape[:rank]), *flat.shape[rank:]), 0, -1)


def sliding(axes: Sequence[Axis], ceil_mode: bool = False) -> Array:
    return positions(sizes_of(axes), [axis.taps(ceil_mode) for axis in axes])


def flat_planes(x: Array, rank: int) -> Array:
    return x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))


def gathered(x: Array, at: Array, fill: Any = 0) -> Array:
    """The elements of each plane of `x` at the positions `at`, with `fill` for padding."""
    flat = flat_planes(x, at.ndim - 1)
    return np.concatenate([flat, np.full((*flat.shape[:-1], 1), fill, x.dtype)], -1).take(at, -1)


def scattered(values: Array, at: Array, sizes: Shape) -> Array:
    """The adjoint of `gathered`: planes of `sizes` in which each value is added at its position."""
    front = values.shape[: -at.ndim]
    total = np.zeros((math.prod(sizes) + 1, math.prod(front)), values.dtype)
    np.add.at(total, at.ravel(), values.reshape(math.prod(front), at.size).T)
    return total[:-1].T.reshape(*front, *sizes)
