"""Sorting, searching and sets. NaN sorts after every number."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..accuracy import EXACT
from ..case import OMIT, Case, TensorSpec, args, common_dtype
from ..catalog import op
from ..draw import Draw
from ..dtype import Array, DType, int32, int64
from ..entry import Batch, leading
from ..layout import Shape
from ..value import Range
from ._reduction import along_dim, dim_of, other_than_dim, reduced_input, selected, unreduced

ALONG_DIM = reduced_input(dims="one", default="last", keepdim=False)
SWITCH = (True, False)
# A sequence with NaN in it is not increasing.
ORDERED = Range()


def _stable_order(x: Array, descending: bool) -> Any:
    if descending:
        return x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1]
    return np.argsort(x, stable=True)


def _any_order_of_ties(case: Case, indices: str) -> str:
    """Source for what `indices` select, and for whether each element is selected at most once."""
    uses = f"torch.zeros_like({{input}}, dtype=torch.int64).scatter_add({dim_of(case)}, {indices}, torch.ones_like({indices}))"
    return f"{selected(case, indices)}, {uses} <= 1"


def _argsort(x: Array, descending: bool = False, stable: bool = False) -> tuple[Array, ...]:
    order = _stable_order(x, descending)
    return (order,) if stable else (np.take_along_axis(x, order, -1), np.ones(x.shape, bool))


def _sort(x: Array, descending: bool = False, stable: bool = False) -> tuple[Array, ...]:
    return np.sort(x)[..., :: -1 if descending else 1], *_argsort(x, descending, stable)


SORT: dict[str, Any] = {"accuracy": EXACT, "batch": other_than_dim, "options": {"descending": SWITCH, "stable": SWITCH}}
op(
    "torch.sort",
    ALONG_DIM,
    reference=along_dim(_sort),
    observe=lambda case: "" if case.kwargs.get("stable") else f"(r[0], {_any_order_of_ties(case, 'r[1]')})",
    **SORT,
)
op(
    "torch.argsort",
    ALONG_DIM,
    reference=along_dim(_argsort),
    observe=lambda case: "" if case.kwargs.get("stable") else f"({_any_order_of_ties(case, 'r')})",
    **SORT,
)
op(
    "torch.msort",
    "(*b)",
    reference=lambda x: along_dim(np.sort)(x, dim=0),
    accuracy=EXACT,
    batch=lambda case: unreduced(case, keeps_rank=True, default=0),
)


def _topk_inputs(draw: Draw) -> Case:
    case = ALONG_DIM(draw)
    x = case.tensors["input"]
    size = x.shape[dim_of(case)] if x.ndim else 1
    # A k far below the length takes another algorithm.
    k = draw.integer(min(size, 1), min(size, draw.choice([size, 3])))
    k = 0 if x.ndim and draw.flag(0.03) else k
    return args(input=x, k=k).options(**case.kwargs, largest=draw.option(False, True), sorted=draw.option(False, True))


def _topk(x: Array, k: int, largest: bool = True, sorted: bool = True) -> tuple[Array, ...]:
    values, _, once = _sort(x, largest)
    return values[..., :k], values[..., :k], once


def _topk_observed(case: Case) -> str:
    text, dim = f"(r[0], {_any_order_of_ties(case, 'r[1]')})", dim_of(case)
    if case.kwargs.get("sorted", True):
        return text
    order = f"r[0].argsort({dim}, {case.kwargs.get('largest', True)})"
    return f"(lambda r: {text})([part.gather({dim}, {order}) for part in r])"


op("torch.topk", _topk_inputs, reference=along_dim(_topk), accuracy=EXACT, observe=_topk_observed, batch=other_than_dim)


def _sought(draw: Draw, shape: Shape | None, among: TensorSpec) -> Any:
    """A tensor, or without a shape a number, that often holds values of `among`."""
    dtype, flat = draw.partner_dtype(), among.array.ravel()
    hits = dtype.round([flat[draw.integer(0, flat.size - 1)] for _ in range(min(flat.size, 3))]).tolist()
    if shape is None:
        return hits[0] if hits and draw.flag() else draw.scalar(dtype)
    return draw.tensor(shape, dtype, sentinels=tuple(hits))


def _searchsorted_inputs(draw: Draw) -> Case:
    length, batch = draw.size(), draw.shape(0, 2) if draw.flag() else ()
    values = draw.tensor((*batch, length), within=ORDERED).array
    sorter = draw.literal(np.argsort(values), int64) if draw.flag(0.3) else OMIT
    sequence = draw.literal(np.sort(values) if sorter is OMIT else values)
    shape = (*batch, draw.size()) if batch else None if draw.flag(0.2) else draw.shape(0, 3)
    right = draw.flag()
    side: dict[str, Any] = draw.choice([{"right": right}, {"side": "right" if right else "left"}, {}])
    case = args(sorted_sequence=sequence, values=_sought(draw, shape, sequence))
    return case.options(**side, sorter=sorter, out_int32=draw.option(*SWITCH))


def _insertion_points(sequence: Array, values: Array, right: bool = False, side: str = "", **_: Any) -> Any:
    before = np.less_equal if right or side == "right" else np.less
    counts = before(sequence[..., None, :] if sequence.ndim > 1 else sequence, values[..., None]).sum(-1)
    # The documentation allows either end for NaN.
    return np.ma.array(counts, mask=np.isnan(values))


def _searchsorted_batch(case: Case) -> Batch | None:
    if case.tensors["sorted_sequence"].ndim > 1:
        return leading("sorted_sequence", "values", "sorter")(case)
    return _each_of("values")(case)


def _index_dtype(case: Case) -> DType:
    return int32 if case.kwargs.get("out_int32") else int64


def _each_of(name: str) -> Callable[[Case], Batch | None]:
    return lambda case: leading(name)(case) if name in case.tensors else None


def _bucketize_inputs(draw: Draw) -> Case:
    boundaries = draw.literal(np.unique(draw.tensor((draw.size(),), within=ORDERED).array))
    return args(input=_sought(draw, None if draw.flag(0.15) else draw.shape(), boundaries), boundaries=boundaries)


op(
    "torch.searchsorted",
    _searchsorted_inputs,
    reference=_insertion_points,
    accuracy=EXACT,
    operands=["sorted_sequence", "values"],
    returns=_index_dtype,
    batch=_searchsorted_batch,
)
op(
    "torch.bucketize",
    _bucketize_inputs,
    options={"right": SWITCH, "out_int32": SWITCH},
    reference=lambda x, boundaries, **options: _insertion_points(boundaries, x, **options),
    accuracy=EXACT,
    operands=["input", "boundaries"],
    returns=_index_dtype,
    batch=_each_of("input"),
)


def _without_repeats(draw: Draw, operand: Any, dtype: DType) -> Any:
    """`operand` with only the elements that stay distinct in `dtype`, in which it is compared."""
    if not isinstance(operand, TensorSpec) or not operand.ndim:
        return operand
    first = np.sort(np.unique(dtype.round(operand.array), return_index=True)[1])
    return draw.literal(operand.array.ravel()[first], operand.dtype)


def _isin_inputs(draw: Draw) -> Case:
    tensor = draw.tensor(draw.shape(0, 3))
    # The choice between a scan and a sort depends on how many test elements there are.
    shape = None if draw.flag(0.2) else (draw.integer(10, 60),) if draw.flag(0.4) else draw.shape(0, 2)
    pair = [tensor, _sought(draw, shape, tensor)][:: draw.choice([1, -1])]
    assume_unique = draw.option(*SWITCH)
    if assume_unique is True:
        pair = [_without_repeats(draw, operand, common_dtype(*pair)) for operand in pair]
    return args(elements=pair[0], test_elements=pair[1]).options(assume_unique=assume_unique)


op(
    "torch.isin",
    _isin_inputs,
    options={"invert": SWITCH},
    reference=lambda x, test, invert=False, **_: (x[..., None] == test.ravel()).any(-1) != invert,
    accuracy=EXACT,
    operands=["elements", "test_elements"],
    batch=_each_of("elements"),
)


def _with_repeats(draw: Draw) -> Case:
    """A tensor in which whole slices repeat, both next to each other and apart."""
    x = draw.tensor(draw.shape())
    # With dim, empty slices are refused.
    dim: Any = draw.dim(x.ndim) if x.ndim and x.numel and draw.flag() else draw.maybe(None, 0.2)
    if x.numel > 1 and draw.flag(0.7):
        axis = dim if isinstance(dim, int) else -1
        picks = draw.permutation((x.shape[axis],)) % draw.integer(1, x.shape[axis])
        x = x.holding(x.array.take(np.repeat(picks, draw.choice([1, 2, 3]))[: len(picks)], axis))
    return args(input=x).options(dim=dim, return_inverse=draw.option(*SWITCH), return_counts=draw.option(*SWITCH))


def _unique(name: str, *, consecutive: bool, **facts: Any) -> None:
    def reference(
        x: Array, dim: int | None = None, return_inverse: bool = False, return_counts: bool = False, **_: Any
    ) -> list[Array]:
        slices = x.ravel() if dim is None else np.moveaxis(x, dim, 0)
        keys = slices.reshape(len(slices), 1 if dim is None else -1)
        order = np.arange(len(keys)) if consecutive else np.lexsort(keys.T[::-1])
        starts = np.ones(len(keys), bool)
        starts[1:] = (keys[order[1:]] != keys[order[:-1]]).any(-1)
        parts = [np.moveaxis(slices[order[starts]], 0, dim or 0)]
        return parts + [x] * return_inverse + [np.diff(np.flatnonzero(starts), append=len(keys))] * return_counts

    op(name, _with_repeats, reference=reference, accuracy=EXACT, observe=_rebuilt_from_inverse, **facts)


def _rebuilt_from_inverse(case: Case) -> str:
    """Every NaN is a value of its own, and the inverse may point to any of them."""
    if not case.kwargs.get("return_inverse"):
        return ""
    dim = case.kwargs.get("dim")
    return f"(r[0], {'r[0][r[1]]' if dim is None else f'r[0].index_select({dim}, r[1])'}, *r[2:])"


# The documentation says that the result is sorted even with sorted=False.
_unique("torch.unique", consecutive=False, options={"sorted": SWITCH})
_unique("torch.unique_consecutive", consecutive=True)
