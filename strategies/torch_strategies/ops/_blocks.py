"""Generators and references for ops that move blocks between the spatial dims and the channels."""

import math
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY
from ..case import Case, args
from ..draw import Draw
from ..dtype import Array
from ..entry import leading
from ._convolution import columns, summed_columns
from ._window import (
    Spatial,
    axes_of,
    draw_axes,
    each,
    given,
    kernel_size,
    planes,
    samples,
    sizes_of,
    sliding,
    spelled,
    window_options,
)

_FACTORS = (2, 1, 2, 3, 4)


def _unfold(draw: Draw) -> Case:
    axes = draw_axes(draw, 2)
    call = args(input=draw.tensor((*planes(draw), *sizes_of(axes))), kernel_size=kernel_size(draw, axes))
    return call.options(**window_options(draw, axes))


def _unfolded(x: Array, kernel_size: Any, **window: Any) -> Array:
    return columns(x, sliding(axes_of(x.shape[-2:], kernel_size, **window)))[..., 0, :, :]


def _fold(draw: Draw) -> Case:
    axes, (*batch, channels) = draw_axes(draw, 2), planes(draw)
    x = draw.tensor((*batch, channels * math.prod(a.kernel for a in axes), math.prod(a.steps() for a in axes)))
    call = args(input=x, output_size=spelled(draw, sizes_of(axes)), kernel_size=kernel_size(draw, axes))
    return call.options(**window_options(draw, axes))


def _folded(x: Array, output_size: Any, kernel_size: Any, **window: Any) -> Array:
    sizes = each(output_size, 2)
    return summed_columns(x, sliding(axes_of(sizes, kernel_size, **window)), sizes)


def _pixel_shuffle(draw: Draw) -> Case:
    factor, (channels, height, width) = draw.choice(_FACTORS), draw.shape(3, 3)
    return args(input=draw.tensor((*draw.shape(0, 2), channels * factor**2, height, width)), upscale_factor=factor)


def _pixels_shuffled(x: Array, upscale_factor: int) -> Array:
    (*batch, channels, height, width), n = x.shape, upscale_factor
    blocks = np.einsum("...cijhw->...chiwj", x.reshape(*batch, channels // n**2, n, n, height, width))
    return np.reshape(blocks, (*batch, channels // n**2, height * n, width * n))


def _pixel_unshuffle(draw: Draw) -> Case:
    factor, (channels, height, width) = draw.choice(_FACTORS), draw.shape(3, 3)
    x = draw.tensor((*draw.shape(0, 2), channels, height * factor, width * factor))
    return args(input=x, downscale_factor=factor)


def _pixels_unshuffled(x: Array, downscale_factor: int) -> Array:
    (*batch, channels, height, width), n = x.shape, downscale_factor
    blocks = np.einsum("...chiwj->...cijhw", x.reshape(*batch, channels, height // n, n, width // n, n))
    return np.reshape(blocks, (*batch, channels * n**2, height // n, width // n))


def _channel_shuffle(draw: Draw) -> Case:
    groups, each_group, sizes = draw.size(1), draw.size(1), draw.shape(1, 3)
    return args(input=draw.tensor((draw.size(), groups * each_group, *sizes)), groups=groups)


def _channels_shuffled(x: Array, groups: int) -> Array:
    return x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()]


_SUM_OF_BLOCKS = ACCUMULATING.but(degree=1, terms=lambda case: math.prod(each(given(case)["kernel_size"], 2)))
UNFOLD = Spatial(_unfold, _unfolded, {"accuracy": COPY, "batch": samples(2)})
FOLD = Spatial(_fold, _folded, {"accuracy": _SUM_OF_BLOCKS, "batch": samples(1)})
PIXEL_SHUFFLE = Spatial(_pixel_shuffle, _pixels_shuffled, {"accuracy": COPY, "batch": samples(2)})
PIXEL_UNSHUFFLE = Spatial(_pixel_unshuffle, _pixels_unshuffled, {"accuracy": COPY, "batch": samples(2)})
CHANNEL_SHUFFLE = Spatial(_channel_shuffle, _channels_shuffled, {"accuracy": COPY, "batch": leading("input")})
