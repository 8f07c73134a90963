"""Cutting a tensor into several views."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import Array, int64
from ._moving import either_end, moving, resized, view, with_dim

# Each piece is a result to compare and a gradient to make.
MOST_PIECES = 6
Cuts = Callable[[Draw, int], Any]


def _piece_size(draw: Draw, length: int) -> int:
    return max(-(-length // draw.integer(1, MOST_PIECES)) + draw.flag(0.3), 1)


def _piece_count(draw: Draw, length: int) -> int:
    return draw.integer(1, MOST_PIECES)


def _places(draw: Draw, length: int) -> list[int]:
    return sorted(draw.integer(0, length) for _ in range(draw.integer(0, 3)))


def _piece_sizes(draw: Draw, length: int) -> list[int]:
    return [end - start for start, end in itertools.pairwise([0, *_places(draw, length), length])]


def _slice_ends(draw: Draw, length: int) -> list[int]:
    """Ends of slices, which may be negative, past the end or out of order."""
    places = [either_end(draw, place, length) for place in _places(draw, length + 1)]
    return places[::-1] if draw.flag(0.15) else places


def _size_or_sizes(draw: Draw, length: int) -> Any:
    return (_piece_sizes if draw.flag() else _piece_size)(draw, length)


def _count_or_ends(draw: Draw, length: int) -> Any:
    cuts = (_slice_ends if draw.flag() else _piece_count)(draw, length)
    return draw.literal(cuts, int64, host=True) if draw.flag(0.2) else cuts


def _dim_option(draw: Draw, dim: int) -> Any:
    return dim if dim or draw.flag() else OMIT


def _cut(cuts: Cuts, draw: Draw) -> Case:
    x, dim, length = with_dim(draw)
    return args(input=x, sections=cuts(draw, length)).options(dim=_dim_option(draw, dim))


def _split(x: Array, sections: int | Sequence[int], dim: int = 0) -> list[Array]:
    ends = range(sections, x.shape[dim], sections) if isinstance(sections, int) else np.cumsum(sections[:-1], dtype=int)
    return np.split(x, list(ends), dim)


def _chunk(x: Array, chunks: int, dim: int = 0) -> list[Array]:
    return _split(x, -(-x.shape[dim] // chunks), dim) if x.shape[dim] else [x] * chunks


def _tensor_split(x: Array, sections: Any, dim: int = 0) -> list[Array]:
    return np.array_split(x, np.asarray(sections).tolist(), dim)


def _unbound(draw: Draw) -> Case:
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    x = draw.tensor(resized(shape, dim, min(shape[dim], MOST_PIECES)))
    return args(input=x).options(dim=_dim_option(draw, dim))


def _cut_along(dim: int, min_rank: int, draw: Draw) -> Case:
    shape = draw.shape(min_rank)
    dim = min(dim, len(shape) - 1)
    if draw.flag():
        return args(input=draw.tensor(shape), sections=_slice_ends(draw, shape[dim]))
    count = draw.integer(1, 4)
    return args(input=draw.tensor(resized(shape, dim, -(-shape[dim] // count) * count)), sections=count)


def _needs_values(name: str, case: Case) -> str | None:
    return "the pieces' shapes depend on a tensor's values" if name == "fake" and len(case.tensors) > 1 else None


_LAZY_OUT = {"mutable TensorLists": "torch asks for a list of out= tensors without lazy bits"}
view("torch.split", partial(_cut, _size_or_sizes), _split)
moving("torch.split_copy", partial(_cut, _piece_size), _split, refusals=_LAZY_OUT)
view("torch.split_with_sizes", partial(_cut, _piece_sizes), _split, copy=True, refusals=_LAZY_OUT)
view("torch.chunk", partial(_cut, _piece_count), _chunk)
moving("torch.unsafe_split", partial(_cut, _piece_size), _split, aliasing=True)
moving("torch.unsafe_split_with_sizes", partial(_cut, _piece_sizes), _split, aliasing=True)
moving("torch.unsafe_chunk", partial(_cut, _piece_count), _chunk, aliasing=True)
view("torch.tensor_split", partial(_cut, _count_or_ends), _tensor_split, exempt_when=_needs_values)
view("torch.vsplit", partial(_cut_along, 0, 2), np.vsplit)
view("torch.hsplit", partial(_cut_along, 1, 1), np.hsplit)
view("torch.dsplit", partial(_cut_along, 2, 3), np.dsplit)
view("torch.unbind", _unbound, lambda x, dim=0: np.unstack(x, axis=dim), copy=True, refusals=_LAZY_OUT)
