"""Padding, for the functions, the modules and the convolutions that pad."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import Array
from ._window import planes

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def most_padding(mode: str, size: int) -> int:
    """Reflection must stay below the size, and circular padding may wrap only once."""
    return {"reflect": size - 1, "circular": size}.get(mode, 1 << 30)


def _widths(draw: Draw, mode: str, size: int) -> list[int]:
    wanted = [draw.choice((1, 0, 2, 1, 3, 0, 5, -1, -2)) for _ in range(2)]
    kept, least = size, int(mode != "constant")
    for side, width in enumerate(wanted):
        wanted[side] = max(width, least - kept)
        kept += min(wanted[side], 0)
    return [min(width, most_padding(mode, kept)) for width in wanted]


def padded_input(draw: Draw, mode: str, rank: int) -> Case:
    """An input and the widths for its last `rank` dims. A negative width crops."""
    constant = mode == "constant"
    sizes = draw.shape(rank, rank, low=int(not constant))
    front = draw.shape(0, 2) if constant else planes(draw)
    pad = tuple(width for size in reversed(sizes) for width in _widths(draw, mode, size))
    return args(input=draw.tensor((*front, *sizes)), pad=pad)


def fill_value(draw: Draw) -> Any:
    """The value is documented as a float, so it is real, and small if it stands for an integer."""
    return draw.scalar(draw.dtype.real, calm=not draw.dtype.inexact) if draw.flag(0.7) else OMIT


def padded(x: Array, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Array:
    for dim, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        kept = np.arange(max(-before, 0), x.shape[-dim] - max(-after, 0))
        widths = max(before, 0), max(after, 0)
        if mode == "constant":
            x = np.moveaxis(x.take(kept, -dim), -dim, 0)
            ends = [np.full((width, *x.shape[1:]), 0 if value is None else value, x.dtype) for width in widths]
            x = np.moveaxis(np.concatenate([ends[0], x, ends[1]]), 0, -dim)
        else:
            x = x.take(np.pad(kept, widths, _NUMPY_MODES[mode]), -dim)
    return x
