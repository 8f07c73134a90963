"""New tensors from one tensor's elements: reordered, repeated, or cut to a diagonal or a triangle."""

import itertools
import math
from typing import Any

import numpy as np

from ..accuracy import COPY
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import PROMOTABLE, Array, int32, int64
from ..entry import Generator, leading
from ._moving import REREAD, apart_from, distinct_dims, moving, offset, one_tensor, with_dim


def _flipped(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, dims=() if draw.flag(0.05) else draw.dims(x.ndim))


def _rolled(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    if not x.ndim or draw.flag(0.25):
        return args(input=x, shifts=offset(draw, 2 * x.numel))
    dims = tuple(draw.dim(x.ndim) for _ in range(draw.integer(1, 3)))
    shifts = tuple(offset(draw, 2 * x.shape[dim]) for dim in dims)
    bare = len(dims) == 1 and draw.flag()
    return args(input=x, shifts=shifts[0] if bare else shifts).options(dims=dims[0] if bare else dims)


def _rotated(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(2))
    return args(input=x).options(k=draw.maybe(offset(draw, 8), 0.8), dims=draw.maybe(distinct_dims(draw, x.ndim, 2)))


moving("torch.flip", _flipped, lambda x, dims: np.flip(x, dims) if x.ndim else x, batch=apart_from(dims=None))
moving("torch.fliplr", one_tensor(2), np.fliplr, batch=leading("input"))
# The wide unsigned dtypes, documented as having limited support, work only where whole rows are copied.
moving("torch.flipud", one_tensor(1), np.flipud, dtypes=PROMOTABLE, batch=apart_from(dims=0))
moving("torch.roll", _rolled, lambda x, shifts, dims=None: np.roll(x, shifts, dims), batch=apart_from(dims=None))
moving("torch.rot90", _rotated, lambda x, k=1, dims=(0, 1): np.rot90(x, k, dims), batch=apart_from(dims=(0, 1)))


def _tiled(draw: Draw, *, every_dim: bool = False) -> Case:
    x = draw.tensor(draw.shape(0, 4))
    count = draw.integer(x.ndim * every_dim, x.ndim + 1)
    return args(input=x, repeats=tuple(1 if draw.flag(0.3) else draw.size() for _ in range(count)))


def _interleaved(draw: Draw) -> Case:
    if draw.dtype in (int64, int32) and draw.flag(0.3):
        return args(input=draw.indices((draw.size(),), 0, 4, draw.dtype))
    x, dim, length = with_dim(draw, min_rank=0)
    dim, length = (dim, length) if x.ndim and draw.flag(0.7) else (OMIT, x.numel)
    sized = draw.flag(0.4)
    if draw.flag():
        shape = draw.choice([(length,), (length,), (1,), ()])
        repeats: Any = draw.indices(shape, 0, 4, draw.choice([int64, int64, int32]), fixed=sized)
        total = int(np.broadcast_to(repeats.array, length).sum())
    else:
        repeats = draw.size()
        total = repeats * length
    return args(input=x, repeats=repeats).options(dim=dim, output_size=total if sized else OMIT)


def _repeat_interleave(x: Array, repeats: Any = None, dim: int | None = None, output_size: int = 0) -> Array:
    return np.repeat(np.arange(x.size), x) if repeats is None else np.repeat(x, repeats, dim)


def _repeat_count(case: Case) -> int:
    repeats = case.args.get("repeats")
    return repeats if isinstance(repeats, int) else 1


def _combined(draw: Draw) -> Case:
    r = draw.choice([2, 2, 1, 3, 4, 0])
    x = draw.tensor((draw.size(high=(300, 300, 33, 9, 5)[r]),))
    return args(input=x).options(r=OMIT if r == 2 and not draw.flag() else r, with_replacement=draw.option(True, False))


def _combinations(x: Array, r: int = 2, with_replacement: bool = False) -> Any:
    if not r:
        return x[:0]
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return x[np.array(list(choose(range(x.size), r)), int).reshape(-1, r)]


def _appearances(case: Case) -> int:
    r = case.kwargs.get("r", 2)
    return int(r * case.args["input"].numel ** max(r - 1, 0))


_TILED = COPY.but(terms=lambda case: math.prod(case.args["repeats"]))
moving("torch.tile", _tiled, np.tile, accuracy=_TILED)
moving("torch.Tensor.repeat", lambda draw: _tiled(draw, every_dim=True), np.tile, accuracy=_TILED)
moving(
    "torch.repeat_interleave",
    _interleaved,
    _repeat_interleave,
    accuracy=REREAD.but(terms=_repeat_count),
    dtypes=PROMOTABLE,
    batch=apart_from(dim=None),
    refusals={"meta tensor without output_size": "the result's size depends on the values of repeats"},
    exempt_when=lambda name, case: "the method requires repeats" if name == "variants" and len(case.args) < 2 else None,
)
moving("torch.combinations", _combined, _combinations, accuracy=REREAD.but(terms=_appearances))

# A diagonal of n elements makes a matrix of n * n.
LONGEST_DIAGONAL = 65


def _with_diagonal(inputs: Generator, keyword: str = "diagonal") -> Generator:
    def generate(draw: Draw) -> Case:
        case = inputs(draw)
        return case.options(**{keyword: draw.maybe(offset(draw, max(case.args["input"].shape[-2:], default=1)), 0.75)})

    return generate


def _vector_or_matrix(draw: Draw) -> Case:
    return args(input=draw.tensor(draw.shape(2, 2) if draw.flag() else (draw.size(high=LONGEST_DIAGONAL),)))


def _few_elements(draw: Draw) -> Case:
    rank = draw.choice([2, 1, 3, 0])
    return args(input=draw.tensor(draw.shape(rank, rank, high=(1, LONGEST_DIAGONAL, 8, 4)[rank])))


def _diagonals(draw: Draw) -> Case:
    length = draw.size(high=17)
    x = draw.tensor((*draw.shape(0, 3, high=9), length))
    dim1, dim2 = distinct_dims(draw, x.ndim + 1, 2) if draw.flag(0.6) else (OMIT, OMIT)
    return args(input=x).options(offset=draw.maybe(offset(draw, 3), 0.7), dim1=dim1, dim2=dim2)


def _diag_embed(x: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    steps, side = np.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    result = np.zeros((*x.shape[:-1], side, side), x.dtype)
    result[..., steps + max(-offset, 0), steps + max(offset, 0)] = x
    return np.moveaxis(result, (-2, -1), (dim1, dim2))


_MATRICES = leading("input", min_rank=3, optional=True)
moving("torch.tril", _with_diagonal(one_tensor(2)), lambda x, diagonal=0: np.tril(x, diagonal), batch=_MATRICES)
moving("torch.triu", _with_diagonal(one_tensor(2)), lambda x, diagonal=0: np.triu(x, diagonal), batch=_MATRICES)
moving("torch.diag", _with_diagonal(_vector_or_matrix), lambda x, diagonal=0: np.diag(x, diagonal))
moving("torch.diagflat", _with_diagonal(_few_elements, "offset"), lambda x, offset=0: np.diagflat(x, offset))
moving(
    "torch.diag_embed",
    _diagonals,
    _diag_embed,
    batch=lambda case: None if "dim1" in case.kwargs else leading("input", min_rank=2, optional=True)(case),
)
