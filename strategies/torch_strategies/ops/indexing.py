"""Reading elements by index or mask, and finding indices."""

import math
from typing import Any

import numpy as np

from ..accuracy import EXACT
from ..case import Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import INTEGERS, PROMOTABLE, Array, int64
from ._indices import (
    gathered,
    index_tensor,
    index_vector,
    positions,
    row_shortfall,
    selected,
    subscript,
    subscript_traits,
    subscripted,
)
from ._moving import REREAD, apart_from, moving, resized


def _subscripted(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, index=subscript(draw, x.shape))


def _gathered(draw: Draw) -> Case:
    x, dim, index = index_tensor(draw)
    return args(input=x, dim=dim, index=index).options(sparse_grad=draw.maybe(draw.choice([False, True]), 0.2))


def _selected(draw: Draw) -> Case:
    x, dim, index = index_vector(draw)
    return args(input=x, dim=dim, index=index)


def _taken(draw: Draw) -> Case:
    x, shape = draw.tensor(draw.shape()), draw.shape(0, 3)
    return args(input=x, index=positions(draw, shape if x.numel else (0, *shape), x.numel, negative=True))


def _taken_along(draw: Draw) -> Case:
    if draw.flag(0.25):
        x, shape = draw.tensor(draw.shape()), draw.shape(0, 3)
        return args(input=x, indices=positions(draw, shape if x.numel else (0, *shape), x.numel))
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    own, other = (tuple(1 if draw.flag(0.15) else size for size in shape) for _ in range(2))
    indices = positions(draw, resized(other, dim, shape[dim] and draw.size()), shape[dim])
    return args(input=draw.tensor(resized(own, dim, shape[dim])), indices=indices).options(dim=dim)


def _take_along_dim(x: Array, indices: Array, dim: int | None = None) -> Array:
    return x.ravel()[indices.ravel()] if dim is None else np.take_along_axis(x, indices, dim)


def _masked(draw: Draw) -> Case:
    shape = draw.shape()
    return args(input=draw.tensor(draw.broadcastable(shape, 0.2)), mask=draw.mask(draw.broadcastable(shape)))


def _masked_select(x: Array, mask: Array) -> Array:
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


moving("torch.Tensor.__getitem__", _subscripted, subscripted, accuracy=REREAD, aliasing=True, traits=subscript_traits)
moving(
    "torch.gather",
    _gathered,
    lambda x, dim, index, sparse_grad=False: gathered(x, dim, index),
    accuracy=REREAD,
    batch=apart_from(dim=None),
    traits=row_shortfall,
)
# The wide unsigned dtypes, documented as having limited support, work only where whole slices are copied.
moving("torch.index_select", _selected, selected, accuracy=REREAD, dtypes=PROMOTABLE, batch=apart_from(dim=None))
moving("torch.take", _taken, lambda x, index: x.ravel()[index], accuracy=REREAD)
moving("torch.take_along_dim", _taken_along, _take_along_dim, accuracy=REREAD, batch=apart_from(dim=None))
moving("torch.masked_select", _masked, _masked_select)


def _with_zeros(draw: Draw) -> Case:
    return args(input=draw.tensor(draw.shape(), sentinels=(0,)))


def _nonzero(x: Array, as_tuple: bool = False) -> Any:
    return np.nonzero(np.atleast_1d(x)) if as_tuple else np.argwhere(x)


def _nonzero_static(x: Array, size: int, fill_value: int = -1) -> Array:
    return np.concatenate([np.argwhere(x), np.full((size, x.ndim), fill_value)])[:size]


def _unravelled(draw: Draw) -> Case:
    shape = draw.shape(1, low=1)
    indices = draw.indices(draw.shape(0, 3), 0, min(math.prod(shape), int(draw.dtype.max)), draw.dtype)
    return args(indices=indices, shape=shape[0] if len(shape) == 1 and draw.flag() else shape)


def _unravel_index(indices: Array, shape: Any) -> list[Array]:
    return [part.reshape(indices.shape) for part in np.unravel_index(indices.ravel(), shape)]


_INDICES: dict[str, Any] = {"accuracy": EXACT, "result": lambda dtype: int64}
moving(
    "torch.nonzero",
    _with_zeros,
    _nonzero,
    options={"as_tuple": [True, False]},
    exempt_when=lambda name, case: (
        "as_tuple=True takes no out=" if name == "out" and case.kwargs.get("as_tuple") else None
    ),
    **_INDICES,
)
moving("torch.argwhere", _with_zeros, np.argwhere, **_INDICES)
moving(
    "torch.nonzero_static",
    _with_zeros,
    _nonzero_static,
    options={"size": lambda draw, case: draw.integer(0, case.args["input"].numel + 2), "fill_value": [0, -1, 7, -100]},
    **_INDICES,
)
op("torch.unravel_index", _unravelled, reference=_unravel_index, accuracy=EXACT, dtypes=INTEGERS)
