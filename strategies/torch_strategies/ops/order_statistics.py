"""Reductions that pick from each row by rank: extremes, medians, modes and quantiles."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..accuracy import EXACT, Accuracy
from ..case import OMIT, Case, TensorSpec, args, common_dtype
from ..catalog import op
from ..draw import Draw
from ..dtype import Array, DType, int64
from ..entry import Batch
from ..value import Range
from ._elementwise import TENSOR, operands
from ._reduction import (
    SUM,
    Reference,
    dim_of,
    input_dtype,
    lower_median,
    out_needs_dim,
    over_rows,
    reduced_input,
    reduction,
    row_traits,
    selected,
    unreduced,
)

MANY_DIMS, ONE_DIM = reduced_input(nonempty=True), reduced_input(dims="one", nonempty=True)
DIM_OR_WHOLE = reduced_input(dims="one", nonempty=True, default="whole")
DIM_OR_LAST = reduced_input(dims="one", nonempty=True, default="last")
VALUE: dict[str, Any] = {"accuracy": EXACT, "operands": ["input"], "result": lambda dtype: dtype}
INDEX: dict[str, Any] = VALUE | {"result": lambda _: int64}

reduction("torch.amax", lambda x: x.max(-1), MANY_DIMS, **VALUE)
reduction("torch.amin", lambda x: x.min(-1), MANY_DIMS, **VALUE)
reduction("torch.aminmax", lambda x: (x.min(-1), x.max(-1)), ONE_DIM, **VALUE)
# Among ties, these and max and min promise the first index.
reduction("torch.argmax", lambda x: x.argmax(-1), ONE_DIM, **INDEX)
reduction("torch.argmin", lambda x: x.argmin(-1), ONE_DIM, **INDEX)


def _extreme(name: str, pairwise: np.ufunc, position: Reference) -> None:
    def inputs(draw: Draw) -> Case:
        return (operands({"input": TENSOR, "other": TENSOR}) if draw.flag(0.2) else DIM_OR_WHOLE)(draw)

    def reference(x: Array, *other: Array, **where: Any) -> Any:
        if other:
            return pairwise(x, *other)
        values = over_rows(partial(pairwise.reduce, axis=-1))(x, **where)
        return (values, over_rows(partial(position, axis=-1))(x, **where)) if where else values

    def returns(case: Case) -> Any:
        dtype = common_dtype(*case.tensors.values())
        return (dtype, int64) if "dim" in case.kwargs else dtype

    op(name, inputs, reference=reference, accuracy=EXACT, operands=["input", "other"], batch=unreduced, returns=returns)


_extreme("torch.max", np.maximum, np.argmax)
_extreme("torch.min", np.minimum, np.argmin)


def _values_twice(case: Case) -> str:
    return f"(r[0], {selected(case, squeezed=True)})"


def _median(name: str, function: Callable[[Array], Array]) -> None:
    def reference(x: Array, **where: Any) -> Any:
        values = over_rows(function)(x, **where)
        return (values, values) if where else values

    op(
        name,
        DIM_OR_WHOLE,
        reference=reference,
        accuracy=EXACT,
        observe=lambda case: _values_twice(case) if "dim" in case.arguments else "",
        batch=unreduced,
        exempt_when=out_needs_dim,
        traits=row_traits,
        returns=input_dtype,
    )


_median("torch.median", lambda x: np.where(np.isnan(x).any(-1), x.max(-1), lower_median(x, x == x)))
_median("torch.nanmedian", lambda x: lower_median(x, x == x))


def _kthvalue_inputs(draw: Draw) -> Case:
    case = DIM_OR_LAST(draw)
    x = case.tensors["input"]
    return args(input=x, k=draw.integer(1, (x.shape or (1,))[dim_of(case)])).options(**case.kwargs)


LAST_DIM: dict[str, Any] = {"accuracy": EXACT, "observe": _values_twice, "batch": partial(unreduced, default=-1)}
op(
    "torch.kthvalue",
    _kthvalue_inputs,
    reference=partial(over_rows(lambda x, k: (np.sort(x)[..., k - 1],) * 2), dim=-1),
    **LAST_DIM,
)


def _top_count(x: Array) -> Any:
    ordered, place = np.sort(x), np.arange(x.shape[-1])
    run_start = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, -1), place, 0), -1)
    count = (place - run_start).max(-1) + 1
    # Nothing says whether NaNs count as one value.
    return (np.ma.array(count, mask=np.isnan(x).sum(-1) >= count),) * 2


def _occurrences(case: Case) -> str:
    """Any of the most frequent values is right, so count how often the value and the indexed element occur."""
    dim, keepdim = dim_of(case), bool(case.arguments.get("keepdim"))
    value = "v" if keepdim or not case.tensors["input"].ndim else f"v.unsqueeze({dim})"
    return f"[({{input}} == {value}).sum({dim}, {keepdim}) for v in {_values_twice(case)}]"


op("torch.mode", DIM_OR_LAST, reference=partial(over_rows(_top_count), dim=-1), identity=_occurrences, **LAST_DIM)

SELECTING = ("lower", "higher", "nearest")


def _quantile_inputs(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(low=1))
    interpolation = draw.option("linear", "midpoint", *SELECTING)
    # Only the linear rule is continuous in q. The others get numbers that mean the same in every precision.
    q: Any = draw.choice([0.5, 0.25, 0.75, 0, 1, 0.40625, *([0.1, 0.99] if interpolation in (OMIT, "linear") else [])])
    if draw.flag(0.4):
        q = draw.tensor(draw.shape(0, 1, low=1, high=9), within=Range(0, 1), sentinels=(0, 0.25, 0.5, 1))
    dim = draw.maybe(None) if draw.flag(0.25) else draw.dim(x.ndim)
    return args(input=x, q=q).options(dim=dim, keepdim=draw.option(True, False), interpolation=interpolation)


def _quantiles(x: Array, q: Any, interpolation: str, precision: DType, skip_nan: bool) -> Any:
    q = np.clip(q, 0, 1).reshape(np.shape(q) + (1,) * x.ndim)
    ordered, count = np.sort(x), (x == x).sum(-1, keepdims=True)
    rank = q * np.maximum(count - 1, 0)

    def at(index: Array) -> Array:
        return np.take_along_axis(ordered.reshape((1,) * (rank.ndim - x.ndim) + x.shape), index.astype(np.intp), -1)

    low, high = at(np.floor(rank)), at(np.ceil(rank))
    if interpolation in SELECTING:
        result = {"lower": low, "higher": high, "nearest": at(np.rint(rank))}[interpolation]
    else:
        share = rank % 1 if interpolation == "linear" else 0.5
        result = np.where(low == high, low, (1 - share) * low + share * high)
    # Rounding may carry a rank across a step, and the documented linear formula is NaN when it starts from -inf.
    near_step = (np.abs(2 * rank - np.rint(2 * rank)) <= 4 * precision.eps * rank) & (q * 32 % 1 != 0)
    open_ = near_step & (interpolation != "linear" or np.isinf(x).any(-1, keepdims=True))
    open_ |= (interpolation == "linear") & (low == -math.inf) & (low != high)
    spoilt = (count < x.shape[-1]) & (not skip_nan)
    return np.ma.array(np.where(spoilt, np.nan, result), mask=open_ & ~spoilt)[..., 0]


def _quantile_accuracy(case: Case) -> Accuracy:
    return EXACT if case.arguments.get("interpolation") in SELECTING else SUM


def _quantile_batch(case: Case) -> Batch | None:
    batch, q = unreduced(case), case.args["q"]
    if batch is None or not isinstance(q, TensorSpec):
        return batch
    assert isinstance(batch.out, int)
    return batch._replace(out=batch.out + q.ndim)


def _quantile(name: str, *, skip_nan: bool) -> None:
    def reference(x: Array, q: Any, interpolation: str = "linear", *, precision: DType, **where: Any) -> Any:
        return over_rows(_quantiles)(x, q, interpolation, precision, skip_nan, **where)

    op(
        name,
        _quantile_inputs,
        reference=reference,
        accuracy=_quantile_accuracy,
        batch=_quantile_batch,
        returns=input_dtype,
        cost=2,
    )


_quantile("torch.quantile", skip_nan=False)
_quantile("torch.nanquantile", skip_nan=True)
