"""Pooling."""

import math
from typing import Any

import numpy as np

from ..case import Case, args
from ..catalog import leave_out, op
from ..draw import Draw
from ..dtype import Array, int64
from ..entry import leading
from . import _pooling as pooling
from ._window import RANKS, F, draw_axes, flat_planes, gathered, planes, sizes_of, sliding


def _max_pool_backward(draw: Draw) -> Case:
    # A window that steps over the whole input has no index to give.
    axes = [axis._replace(size=max(axis.size, axis.dilation)) for axis in draw_axes(draw, 2, pooling=True)]
    ceil_mode, front = draw.flag(), planes(draw)
    x, at = draw.tensor((*front, *sizes_of(axes)), calm=True, constant=True), sliding(axes, ceil_mode)
    best = gathered(x.array.real.astype(float), at, -math.inf).argmax(-1, keepdims=True)
    indices = np.take_along_axis(at[(None,) * len(front)], best, -1)[..., 0]
    _, kernel, stride, padding, dilation = zip(*axes, strict=True)
    return args(
        incoming=draw.tensor(indices.shape),
        input=x,
        kernel_size=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
        indices=draw.literal(indices, int64),
    )


def _added_at_indices(incoming: Array, x: Array, *options: Any) -> Array:
    total, indices = np.zeros_like(flat_planes(x, 2)), flat_planes(options[-1], 2)
    np.add.at(total, (*np.indices(indices.shape, sparse=True)[:-1], indices), flat_planes(incoming, 2))
    return total.reshape(x.shape)


def _index_traits(case: Case) -> dict[str, bool]:
    """The kernel skips an index of -1."""
    indices, plane = case.tensors["indices"].array.real, math.prod(case.tensors["input"].shape[-2:])
    return {"index_out_of_range": bool(((indices < -1) | (indices >= plane)).any())}


for rank in RANKS:
    pooling.average(rank).function(f"{F}.avg_pool{rank}d", aliases=["torch.avg_pool1d"] * (rank == 1), cost=2)
    pooling.maximum(rank).function(f"{F}.max_pool{rank}d", cost=2)
    pooling.power_average(rank).function(f"{F}.lp_pool{rank}d", cost=3)
    pooling.adaptive_average(rank).function(
        f"{F}.adaptive_avg_pool{rank}d", aliases=["torch.adaptive_avg_pool1d"] * (rank == 1), cost=2
    )
    pooling.adaptive_maximum(rank).function(f"{F}.adaptive_max_pool{rank}d", cost=2)
    pooling.unpooling(rank).function(f"{F}.max_unpool{rank}d", cost=2)
for rank in (2, 3):
    pooling.fractional_maximum(rank).function(f"{F}.fractional_max_pool{rank}d", cost=2)
op(
    "torch.ops.aten.max_pool2d_with_indices_backward",
    _max_pool_backward,
    reference=_added_at_indices,
    accuracy=pooling.MEAN.but(stepwise=True),
    batch=leading("input", "incoming", "indices", min_rank=4, optional=True),
    traits=_index_traits,
    cost=2,
)
leave_out(
    "an undocumented step of the pooling function of that name, which reaches it",
    *(f"{F}.{kind}max_pool{rank}d_with_indices" for kind in ("", "adaptive_") for rank in RANKS),
    *(f"{F}.fractional_max_pool{rank}d_with_indices" for rank in (2, 3)),
    *(f"torch.max_pool{rank}d" for rank in RANKS),
    "torch.max_pool1d_with_indices",
    "torch.adaptive_max_pool1d",
)
leave_out(
    "takes only quantized or MKL-DNN tensors",
    *(f"torch.quantized_max_pool{rank}d" for rank in RANKS),
    *(f"torch.mkldnn_{name}" for name in ("adaptive_avg_pool2d", "max_pool2d", "max_pool3d")),
)
