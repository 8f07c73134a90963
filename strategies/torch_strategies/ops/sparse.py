"""Sparse tensors: making and converting them, and the ops that exist only for them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..accuracy import ACCUMULATING, EXACT, NORMWISE
from ..case import DEVICE, OMIT, Case, Named, args
from ..draw import Draw
from ..dtype import FLOATS, PROMOTABLE, Array, DType, int32, int64
from ..entry import Generator
from ._factory import as_asked, promised
from ._reduction import WIDER_DTYPE
from ._sparse import BSC, BSR, COO, CSC, CSR, SPARSE, UNCOALESCED, calling, dense, sparse_op, sparse_parts, specified

# Values at a repeated index are added into the result one by one.
SUMMED = ACCUMULATING.but(degree=1, stepwise=True)
_COMPRESSED = {"csr": CSR, "csc": CSC, "bsr": BSR, "bsc": BSC}
_WIDER = {"dtype": lambda draw, case: WIDER_DTYPE["dtype"](draw, args(input=case.tensors["values"]))}


def _with_zeros(draw: Draw, shape: tuple[int, ...]) -> Any:
    # The gradient reaches only the elements that are not zero, which finite differences cannot see.
    return draw.tensor(shape, sentinels=(0,), constant=True)


def _blocks(draw: Draw, layout: Named) -> tuple[int, int]:
    return (draw.size(1, 4), draw.size(1, 4)) if layout in (BSR, BSC) else (1, 1)


def _to_compressed(draw: Draw, layout: Named) -> Case:
    """Without batch dims, whose matrices would all need the same number of specified elements."""
    block, trailing = _blocks(draw, layout), draw.shape(0, 2, high=4) if draw.flag(0.3) else ()
    x = _with_zeros(draw, (draw.size() * block[0], draw.size() * block[1], *trailing))
    blocksize = block if layout in (BSR, BSC) else OMIT
    return args(input=x).options(blocksize=blocksize, dense_dim=len(trailing) or draw.maybe(0))


def _to_sparse(draw: Draw) -> Case:
    if draw.flag(0.4):
        layout = draw.choice(list(_COMPRESSED.values()))
        return _to_compressed(draw, layout).options(layout=layout)
    x = _with_zeros(draw, draw.shape())
    return args(input=x, sparse_dims=draw.maybe(draw.integer(1, x.ndim)) if x.ndim else OMIT)


def _conversion(name: str, inputs: Generator, layout: Named = COO) -> None:
    promises = promised(
        lambda x, *_, **__: x, layout=lambda case: f"r.layout == {case.kwargs.get('layout', layout).path}"
    )
    sparse_op(f"torch.Tensor.{name}", inputs, accuracy=EXACT, dtypes=PROMOTABLE, **promises)


def _for_layout(generate: Callable[[Draw, Named], Case], layout: Named) -> Generator:
    return lambda draw: generate(draw, layout)


def _widened(values: Array, dtype: DType | None) -> Array:
    """Inexact values are as wide as they can be already."""
    return values if dtype is None or dtype.inexact else dtype.round(values)


def _constructor(name: str, inputs: Generator, reference: Callable[..., Array], **facts: Any) -> None:
    def generate(draw: Draw) -> Case:
        case, leaf = inputs(draw), draw.maybe(draw.dtype.inexact, 0.15)
        # requires_grad= is for a new leaf, so the values then take no gradient.
        values = case.tensors["values"] if leaf is OMIT else replace(case.tensors["values"], constant=True)
        return case.with_tensors({"values": values}).options(device=DEVICE, requires_grad=leaf, check_invariants=True)

    asked = as_asked(lambda case: case.tensors["values"].dtype)
    sparse_op(
        f"torch.{name}",
        generate,
        options=_WIDER,
        undrawn={"pin_memory": "it needs an accelerator, and changes no value"},
        **promised(reference, dtype=asked["dtype"], requires_grad=asked["requires_grad"]),
        **facts,
    )


def _compressed_parts(draw: Draw, layout: Named) -> Case:
    block, index = _blocks(draw, layout), draw.choice([int64, int32])
    batch, trailing = (draw.shape(0, 1, low=1, high=3) if draw.flag(0.3) else () for _ in "ab")
    outer, inner = draw.size(), draw.size()
    count = min(outer * inner * draw.choice([2, 1, 4, 0]) // 4, 500)
    places = np.sort(draw.permutation((*batch, outer * inner))[..., :count])
    starts = (places[..., None, :] < inner * np.arange(outer + 1)[:, None]).sum(-1)
    rows, columns = (outer, inner) if layout in (CSR, BSR) else (inner, outer)
    # Compressed indices are required to be contiguous.
    return args(
        compressed=draw.literal(starts, index, layout=draw.layout(chance=0)),
        plain=draw.literal(places % max(inner, 1), index, layout=draw.layout(chance=0)),
        values=draw.tensor((*batch, count, *block * (layout in (BSR, BSC)), *trailing), constant=True),
        size=(*batch, rows * block[0], columns * block[1], *trailing),
    )


def _decompressed(own_layout: str = "") -> Callable[..., Array]:
    def reference(starts: Array, plain: Array, values: Array, size: Any, layout: str = own_layout, **_: Any) -> Array:
        result = np.zeros(size, values.dtype)
        for batch in np.ndindex(starts.shape[:-1]):
            blocks = values[batch] if "_bs" in layout else values[batch][:, None, None]
            outer = np.repeat(np.arange(starts.shape[-1] - 1), np.diff(starts[batch]))
            rows, columns = (outer, plain[batch]) if layout.endswith("r") else (plain[batch], outer)
            height, width = blocks.shape[1:3]
            down, across = np.indices((height, width))
            result[batch][rows[:, None, None] * height + down, columns[:, None, None] * width + across] = blocks
        return result

    return reference


def _any_compressed(draw: Draw) -> Case:
    layout = draw.choice(list(_COMPRESSED.values()))
    return _compressed_parts(draw, layout).options(layout=layout)


_conversion("to_sparse", _to_sparse)
_conversion("to_sparse_coo", lambda draw: args(input=_with_zeros(draw, draw.shape())))
_constructor("sparse_compressed_tensor", _any_compressed, reference=_decompressed(), accuracy=EXACT, dtypes=PROMOTABLE)
for _name, _layout in _COMPRESSED.items():
    _conversion(f"to_sparse_{_name}", _for_layout(_to_compressed, _layout), _layout)
    _constructor(
        f"sparse_{_name}_tensor",
        _for_layout(_compressed_parts, _layout),
        reference=_decompressed(f"sparse_{_name}"),
        accuracy=EXACT,
        dtypes=PROMOTABLE,
    )


def _hybrid(draw: Draw) -> Case:
    """A COO tensor whose last dims may be dense."""
    size = draw.shape(1, 4)
    parts = sparse_parts(draw, size, sparse_dims=len(size) - draw.integer(0, len(size) - 1))
    return args(indices=parts["indices"], values=parts["values"], size=size)


def _matrix(draw: Draw) -> Case:
    return args(**sparse_parts(draw, (draw.size(), draw.size()), (COO, CSR, CSC)))


def _coordinates(draw: Draw) -> Case:
    case = _hybrid(draw)
    indices = case.tensors["indices"].array
    return case.options(is_coalesced=draw.maybe(np.array_equal(np.unique(indices, axis=1), indices), 0.3))


_constructor(
    "sparse_coo_tensor",
    _coordinates,
    reference=lambda indices, values, size, dtype=None, **_: dense(indices, _widened(values, dtype), size),
    accuracy=SUMMED,
)
sparse_op(
    "torch.Tensor.coalesce",
    _hybrid,
    template=UNCOALESCED + ".coalesce()",
    identity="(r.indices(), r.to_dense())",
    reference=lambda indices, values, size: (np.unique(indices, axis=1), dense(indices, values, size)),
    accuracy=SUMMED,
)
sparse_op(
    "torch.Tensor.to_dense",
    _matrix,
    options={"masked_grad": [False, True]},
    template=calling(SPARSE + ".to_dense"),
    reference=lambda indices, values, size, layout, masked_grad=True: dense(indices, values, size),
    accuracy=SUMMED,
)


def _masked(draw: Draw) -> Case:
    size = (draw.size(), draw.size())
    return args(input=draw.tensor(size), **sparse_parts(draw, size, (COO, CSR), constant=True))


sparse_op(
    "torch.Tensor.sparse_mask",
    _masked,
    # A mask with repeated indices is documented to repeat the values.
    template="{input}.sparse_mask(" + UNCOALESCED + ".coalesce().to_sparse(layout={layout}))",
    reference=lambda x, indices, values, size, layout: np.where(specified(indices, size), x, x.dtype.type(0)),
    accuracy=EXACT,
)


def _sum(indices: Array, values: Array, size: Any, dim: Any = None, dtype: Any = None) -> Array:
    return np.asarray(dense(indices, values if values.dtype.kind in "fc" else values.astype(np.int64), size).sum(dim))


def _summed_dims(draw: Draw, case: Case) -> Any:
    rank = len(case.args["size"])
    return draw.option(draw.dim(rank), draw.dims(rank))


sparse_op(
    "torch.sparse.sum",
    _hybrid,
    options={"dim": _summed_dims} | _WIDER,
    template=calling("torch.sparse.sum", UNCOALESCED),
    reference=_sum,
    accuracy=SUMMED,
    dtypes=[dtype for dtype in PROMOTABLE if dtype.inexact or dtype is int64],
)


def _normalised(function: Callable[..., Array]) -> Callable[..., Array]:
    def reference(indices: Array, values: Array, size: Any, dim: int, dtype: Any = None) -> Array:
        present = specified(indices, size)
        logits = np.where(present, dense(indices, values, size), -np.inf)
        return np.where(present, function(logits, dim), 0) if present.size else logits

    return reference


def _log_softmax(x: Array, dim: int) -> Array:
    shifted = x - x.max(dim, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(dim, keepdims=True)))


for _name, _function in (("softmax", special.softmax), ("log_softmax", _log_softmax)):
    sparse_op(
        f"torch.sparse.{_name}",
        _hybrid,
        options={"dim": lambda draw, case: draw.dim(len(case.args["size"]))} | _WIDER,
        template=calling(f"torch.sparse.{_name}", UNCOALESCED),
        reference=_normalised(_function),
        accuracy=NORMWISE.but(degree=1, floor=1),
        dtypes=FLOATS,
    )


def _diagonals(draw: Draw) -> Case:
    rows = draw.size(1, 40)
    columns = draw.size(1, 40) if draw.flag(0.4) else rows
    offsets = draw.permutation((rows + columns - 1,))[: draw.size()] - rows + 1
    diagonals = draw.tensor((len(offsets), max(columns + draw.choice([0, 0, 0, 1, -1]), 1)), constant=True)
    case = args(diagonals=diagonals, offsets=draw.literal(offsets, int64), shape=(rows, columns))
    return case.options(layout=draw.option(CSR, CSC, COO))


def _spdiags(diagonals: Array, offsets: Array, shape: tuple[int, int], layout: str = "") -> Array:
    """Element j of a diagonal goes into column j."""
    column = np.broadcast_to(np.arange(diagonals.shape[1]), diagonals.shape)
    row = column - offsets[:, None]
    inside = (row >= 0) & (row < shape[0]) & (column < shape[1])
    return dense(np.stack([row[inside], column[inside]]), diagonals[inside], shape)


def _diagonal_traits(case: Case) -> dict[str, bool]:
    """`cut_short`: a diagonal meets the bottom or the right edge out of turn, or has no element in the matrix."""
    shape, offsets = case.args["shape"], case.tensors["offsets"].array.real
    if len(shape) != 2:
        return {"cut_short": False}
    (rows, columns), length = shape, (1, *case.tensors["diagonals"].shape)[-1]
    count = np.where(offsets > 0, min(columns, length) - 1.0 * offsets, np.minimum(rows + offsets, length))
    return {"cut_short": bool(((count < 0) | (count > min(rows, columns))).any())}


sparse_op("torch.sparse.spdiags", _diagonals, reference=_spdiags, accuracy=EXACT, traits=_diagonal_traits)
