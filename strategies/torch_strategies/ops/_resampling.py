"""Generators and references for interpolation."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY, Accuracy
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import Array, float32
from ..entry import Generator, leading
from ..layout import Shape
from ._pooling import MEAN, adaptive_mean
from ._window import Spatial, each, given, image, per_dim, planes, spelled

# A position is rounded in proportion to the length of its dim, and that moves the result by a share of the inputs.
INTERPOLATED = ACCUMULATING.but(degree=1, input_scale=True)
NEAREST = ("nearest", "nearest-exact")
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
_SCALES = (2, 0.5, 1.5, 2.0, 1, 0.75, 0.6, 1.7, 3, 0.3, 2.3, 1.25)
Filter = tuple[int, Callable[[Array], Array]]  # how far it reaches, and its weight at a distance


def _cubic(a: float, d: Array) -> Array:
    return np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0))


TRIANGLE: Filter = 1, lambda d: np.maximum(1 - d, 0)
CUBIC: Filter = 2, partial(_cubic, -0.75)
# Antialiasing is documented to match Pillow, which has its own cubic.
_PILLOW: dict[str, Filter] = {
    "bilinear": TRIANGLE,
    "bicubic": (2, partial(_cubic, -0.5)),
    "lanczos": (3, lambda d: np.where(d < 3, np.sinc(d) * np.sinc(d / 3), 0)),
}


def filter_taps(position: Array, shape: Filter, width: float = 1) -> tuple[Array, Array]:
    """The pixels around each position and their weights, with one to spare at each end in case it rounds that way."""
    reach = math.ceil(shape[0] * width)
    taps = np.floor(position)[..., None] + np.arange(-reach, reach + 2)
    return taps, shape[1](np.abs(taps - position[..., None]) / width)


def blended(blend: Callable[[Array, Callable[[Array], Array]], Array], x: Array) -> Array:
    """`blend(x, change of weights)`. Whether a non-finite pixel of no weight counts is not documented, so such results
    are compared only where a NaN clearly has weight."""
    result = blend(x, np.positive)
    if np.isfinite(x).all():
        return result
    return np.ma.array(result, mask=~np.isfinite(result) & ~(blend(np.isnan(x) * 1.0, np.abs) > 0.1))


def resized_input(draw: Draw, rank: int) -> Case:
    sizes = draw.shape(rank, rank, low=1)
    call = args(input=image(draw, (*planes(draw, unbatched=False), *sizes)))
    scales = per_dim(draw, rank, _SCALES)
    scales = tuple(scale if scale * size >= 1 else 1.5 for scale, size in zip(scales, sizes, strict=True))
    if draw.flag():
        return call.options(scale_factor=spelled(draw, scales))
    wanted = [draw.integer(1, 7) if draw.flag(0.4) else int(n * scale) for n, scale in zip(sizes, scales, strict=True)]
    return call.options(size=spelled(draw, wanted))


def _any_mode(draw: Draw, *, recompute: bool, antialias: bool) -> Case:
    rank = draw.choice((2, 1, 2, 3, 2))
    # On the CPU, antialiasing is "not implemented" for the half types.
    antialias = antialias and (draw.dtype.bits != 16 or draw.flag(0.1))
    modes = [*NEAREST] + [_LINEAR[rank]] * 2 * (draw.dtype.inexact or rank == 2) + ["area"] * draw.dtype.inexact
    mode = draw.choice(modes + (["bicubic"] * 2 + ["lanczos"] * antialias) * (rank == 2))
    case = resized_input(draw, rank)
    smooth = antialias and mode in _PILLOW and (mode == "lanczos" or draw.flag(0.4))
    return case.options(
        mode=OMIT if mode == "nearest" and not draw.flag() else mode,
        # Antialiasing is documented only without aligned corners.
        align_corners=OMIT if mode in (*NEAREST, "area") else draw.option(not smooth, False),
        recompute_scale_factor=draw.option(True, False) if recompute and "scale_factor" in case.kwargs else OMIT,
        antialias=True if smooth else draw.maybe(False, 0.1 * antialias),
    )


def _on_border(count: int, step: float, exact: bool) -> Array:
    """The output pixels whose centres lie between two input pixels, up to the rounding of the step."""
    position = (np.arange(count) + 0.5 * exact) * step
    return np.asarray((np.abs(position - np.round(position)) < 4 * float32.eps * position) & bool(step * 16 % 1))


def _nearest(x: Array, counts: list[int], steps: list[float], exact: bool) -> Array:
    """Pixels on a border are left open."""
    open_ = np.zeros((), bool)
    for dim, (count, step) in enumerate(zip(counts, steps, strict=True), 2):
        position = (np.arange(count) + 0.5 * exact) * step
        open_ = open_[..., None] | _on_border(count, step, exact)
        x = x.take(np.minimum(position.astype(int), x.shape[dim] - 1), dim)
    return np.ma.array(x, mask=np.broadcast_to(open_, x.shape))


def _weights(
    size: int, count: int, step: float, mode: str, align_corners: bool, antialias: bool
) -> tuple[Array, Array]:
    index = np.arange(count)
    position = index * (size - 1) / max(count - 1, 1) if align_corners else (index + 0.5) * step - 0.5
    if antialias:
        taps, weights = filter_taps(position, _PILLOW[mode], max(step, 1))
        weights = weights * ((taps >= 0) & (taps < size))
        weights /= weights.sum(-1, keepdims=True)
    else:
        taps, weights = filter_taps(position, CUBIC if mode == "bicubic" else TRIANGLE)
    return np.clip(taps, 0, size - 1).astype(int), weights


def _output_sizes(sizes: Shape, size: Any, scale_factor: Any) -> list[int]:
    if size:
        return list(each(size, len(sizes)))
    return [int(n * scale) for n, scale in zip(sizes, each(scale_factor, len(sizes)), strict=True)]


def _steps(sizes: Shape, counts: list[int], scales: tuple[Any, ...]) -> list[float]:
    return [1 / scale if scale else n / count for n, count, scale in zip(sizes, counts, scales, strict=True)]


def interpolated(
    x: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    recompute_scale_factor: bool = False,
    antialias: bool = False,
) -> Array:
    sizes, rank = x.shape[2:], x.ndim - 2
    counts = _output_sizes(sizes, size, scale_factor)
    steps = _steps(sizes, counts, each(None if recompute_scale_factor else scale_factor, rank))
    if mode == "area":
        return adaptive_mean(rank, x, counts)
    if mode in NEAREST:
        return _nearest(x, counts, steps, mode == "nearest-exact")
    if x.dtype.kind == "u":
        # How the passes over uint8 round is not documented.
        return np.ma.array(np.zeros((*x.shape[:2], *counts), x.dtype), mask=True)

    def blend(values: Array, change: Callable[[Array], Array]) -> Array:
        for n, count, step in zip(sizes, counts, steps, strict=True):
            taps, weights = _weights(n, count, step, mode, align_corners, antialias)
            values = (np.moveaxis(values, 2, -1).take(taps, -1) * change(weights)).sum(-1)
        return values

    return blended(blend, x)


def _accuracy(case: Case) -> Accuracy:
    mode = given(case).get("mode", "nearest")
    return COPY if mode in NEAREST else MEAN if mode == "area" else INTERPOLATED


def _traits(case: Case) -> dict[str, Any]:
    options, sizes = given(case), case.tensors["input"].shape[2:]
    counts = _output_sizes(sizes, options.get("size"), options.get("scale_factor"))
    scales = each(None if options.get("recompute_scale_factor") else options.get("scale_factor"), len(sizes))
    rounded = [count / n for n, count, scale in zip(sizes, counts, scales, strict=True) if scale and count != n * scale]
    steps, exact = _steps(sizes, counts, scales), options.get("mode") == "nearest-exact"
    return {
        "output_width": counts[-1],
        "scale_rounds_to": rounded,
        "pixel_on_border": any(_on_border(count, step, exact).any() for count, step in zip(counts, steps, strict=True)),
    }


def _resizing(generate: Generator, accuracy: Any, **fixed: Any) -> Spatial:
    facts = {"accuracy": accuracy, "batch": leading("input"), "traits": _traits}
    return Spatial(generate, partial(interpolated, **fixed), facts)


def resizing(*, recompute: bool = True, antialias: bool = True) -> Spatial:
    return _resizing(partial(_any_mode, recompute=recompute, antialias=antialias), _accuracy)


def nearest_resizing(*ranks: int) -> Spatial:
    return _resizing(lambda draw: resized_input(draw, draw.choice(ranks)), COPY)


BILINEAR_RESIZING = _resizing(partial(resized_input, rank=2), INTERPOLATED, mode="bilinear", align_corners=True)
