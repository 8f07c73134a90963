"""Interpolation, and sampling on a grid."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import Case, args
from ..catalog import leave_out, op
from ..draw import Draw
from ..dtype import FLOATS, Array, DType
from ..entry import leading
from ..layout import Shape
from ..value import Range
from ._resampling import (
    BILINEAR_RESIZING,
    CUBIC,
    INTERPOLATED,
    TRIANGLE,
    blended,
    filter_taps,
    nearest_resizing,
    resizing,
)
from ._window import F, flat_planes, planes

# The low-level samplers take the position of a mode in these lists.
_MODES, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


def _grid_sample(draw: Draw, ranks: tuple[int, ...] = (2, 2, 3)) -> Case:
    rank = draw.choice(ranks)
    points, sizes = draw.shape(rank, rank, low=1), draw.shape(rank, rank, low=1)
    batch, channels = planes(draw, unbatched=False)
    grid = draw.tensor(
        (batch, *points, rank), typical=draw.choice((Range(-1.5, 1.5), Range(-1, 1), None, Range(-6, 6)))
    )
    return args(input=draw.tensor((batch, channels, *sizes)), grid=grid).options(
        mode=draw.option(*_MODES[: 5 - rank]),
        padding_mode=draw.option(*_PADDINGS),
        align_corners=draw.option(True, False),
    )


def _grid_sampler(ranks: tuple[int, ...], draw: Draw) -> Case:
    case = _grid_sample(draw, ranks)
    return args(
        **case.args,
        interpolation_mode=_MODES.index(case.kwargs.get("mode", "bilinear")),
        padding_mode=_PADDINGS.index(case.kwargs.get("padding_mode", "zeros")),
        align_corners=case.kwargs.get("align_corners", False),
    )


def _brought_inside(position: Array, size: int, padding_mode: str, align_corners: bool) -> Array:
    if padding_mode == "reflection":
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        position = low + span - np.abs((position - low) % max(2 * span, 1) - span)
    return position if padding_mode == "zeros" else np.clip(position, 0, size - 1)


def _sampled(
    x: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    precision: DType,
) -> Array:
    rank, count = x.ndim - 2, math.prod(grid.shape[1:-1])
    # NaN is documented to count as -1. Reflection never brings an infinity inside.
    points = np.where(np.isnan(grid), -1, grid).reshape(len(x), count, rank)
    open_ = np.asarray(np.isinf(points).any(-1) & (padding_mode == "reflection"))
    at, weights = np.zeros((len(x), count, 1), int), np.ones((len(x), count, 1))
    for dim, size in enumerate(x.shape[2:], 1):
        unit = (np.clip(points[..., -dim], -1e12, 1e12) + 1) / 2
        position = unit * (size - 1) if align_corners else unit * size - 0.5
        doubt = 4 * precision.accumulator.eps * (size + np.abs(position))
        inside = partial(_brought_inside, size=size, padding_mode=padding_mode, align_corners=align_corners)
        open_ |= (doubt > 0.1) & (padding_mode == "reflection")
        # An infinite coordinate on a side of one pixel with aligned corners is both at it and far outside.
        open_ |= np.isinf(points[..., -dim]) & (size == 1 and align_corners)
        if mode == "nearest":
            # Which of two equally near pixels is taken is not documented.
            position = inside(position)
            open_ |= np.abs(position % 1 - 0.5) < np.minimum(doubt, 0.1)
            taps, along = np.round(position)[..., None], np.ones((*position.shape, 1))
        elif mode == "bicubic":
            taps, along = filter_taps(position, CUBIC)
            taps = inside(taps)
        else:
            taps, along = filter_taps(inside(position), TRIANGLE)
        along = along * ((taps >= 0) & (taps < size))
        joined = (len(x), count, at.shape[-1] * taps.shape[-1])
        at = (at[..., None] * size + np.clip(taps, 0, size - 1).astype(int)[..., None, :]).reshape(joined)
        weights = (weights[..., None] * along[..., None, :]).reshape(joined)

    def blend(values: Array, change: Callable[[Array], Array]) -> Array:
        under = flat_planes(values, rank)[np.arange(len(x))[:, None, None], :, at]
        return np.asarray(np.einsum("nptc,npt->ncp", under, change(weights)))

    result = blended(blend, x)
    return np.ma.array(result, mask=np.broadcast_to(open_[:, None], result.shape)).reshape(
        *x.shape[:2], *grid.shape[1:-1]
    )


def _sampled_by_number(x: Array, grid: Array, mode: int, padding: int, corners: bool, *, precision: DType) -> Array:
    return _sampled(x, grid, _MODES[mode], _PADDINGS[padding], corners, precision=precision)


def _affine_grid(draw: Draw, *, required: bool = False) -> Case:
    rank = draw.choice((2, 3))
    # A dim of length 1 is "not implemented" for the half types.
    sizes, batch = draw.shape(rank, rank, low=1 + (draw.dtype.bits == 16)), draw.size(1)
    call = args(theta=draw.tensor((batch, rank, rank + 1)), size=(batch, draw.integer(1, 3), *sizes))
    return call.options(align_corners=draw.flag() if required else draw.option(True, False))


def _transformed_grid(theta: Array, size: Shape, align_corners: bool = False) -> Array:
    centres = [(2 * np.arange(n) + 1 - n) / max(n - align_corners, 1) for n in size[2:]]
    points = np.stack([*np.meshgrid(*centres, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.asarray(np.einsum("...j,nij->n...i", points, theta))


resizing().function(
    f"{F}.interpolate", refusals={"restricted to bilinear and bicubic modes": "this release has no lanczos mode"}
)
resizing(recompute=False, antialias=False).function(f"{F}.upsample", cost=3)
nearest_resizing(2, 1, 3).function(f"{F}.upsample_nearest", cost=2)
BILINEAR_RESIZING.function(f"{F}.upsample_bilinear", cost=2)

_sampler = partial(op, accuracy=INTERPOLATED, batch=leading("input", "grid"))
_sampler(f"{F}.grid_sample", _grid_sample, reference=_sampled, cost=2)
for name, ranks in {"grid_sampler": (2, 3), "grid_sampler_2d": (2,), "grid_sampler_3d": (3,)}.items():
    _sampler(f"torch.{name}", partial(_grid_sampler, ranks), reference=_sampled_by_number, cost=3)

# The centres of the pixels are rounded in proportion to 1, also those near 0.
_affine = partial(op, reference=_transformed_grid, accuracy=ACCUMULATING.but(input_scale=True), dtypes=FLOATS, cost=2)
_affine(f"{F}.affine_grid", _affine_grid)
_affine("torch.affine_grid_generator", partial(_affine_grid, required=True))
leave_out(
    "an undocumented entry to one backend's kernel, which the general op reaches on that backend",
    "torch.cudnn_affine_grid_generator",
    "torch.cudnn_grid_sampler",
)
