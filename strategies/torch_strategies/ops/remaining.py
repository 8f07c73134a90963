"""Documented ops that belong to no larger family."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY, ELEMENTWISE, EXACT, Accuracy
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import COMPLEXES, PROMOTABLE, Array, float32, int32, int64
from ..entry import Batch
from ..value import uniform
from ._moving import one_tensor, view
from ._sparse import COO, CSC, CSR, SPARSE, UNCOALESCED, dense, sparse_op, sparse_parts

_REDUCTIONS: dict[str, tuple[Any, float]] = {
    "sum": (np.add, 0),
    "mean": (np.add, 0),
    "max": (np.maximum, -math.inf),
    "min": (np.minimum, math.inf),
    "prod": (np.multiply, 1),
}


def _segmented(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(1, 4))
    axis = draw.integer(0, x.ndim - 1) if draw.flag(0.4) else 0
    front, length, count = x.shape[:axis], x.shape[axis], draw.integer(1, 5)
    cuts = np.sort(uniform(draw.seed(), math.prod(front) * (count - 1)).reshape(*front, count - 1) * (length + 1))
    offsets = np.concatenate([np.zeros((*front, 1)), np.floor(cuts), np.full((*front, 1), length)], -1)
    name, reduce = draw.choice(["lengths", "offsets"]), draw.choice(list(_REDUCTIONS))
    segments = draw.literal(np.diff(offsets) if name == "lengths" else offsets, draw.choice([int64, int32]))
    return args(data=x, reduce=reduce).options(
        **{name: segments},
        axis=axis - x.ndim * draw.flag(0.2) or draw.maybe(0),
        unsafe=draw.option(True, False),
        # Whether a mean counts the initial value as an element is not documented.
        initial=OMIT if reduce == "mean" else draw.maybe(draw.scalar(calm=True)),
    )


def _segment_reduce(
    x: Array, reduce: str, lengths: Any = None, offsets: Any = None, axis: int = 0, initial: Any = None, **_: Any
) -> Array:
    axis %= x.ndim
    lengths = np.diff(offsets) if lengths is None else lengths
    ends, lengths = (a.reshape(a.shape + (1,) * (x.ndim - axis)) for a in (np.cumsum(lengths, -1), lengths))
    place = np.arange(x.shape[axis]).reshape(-1, *(1,) * (x.ndim - axis - 1))
    inside = (place >= ends - lengths) & (place < ends)
    combine, neutral = _REDUCTIONS[reduce]
    terms = np.where(inside, np.expand_dims(x, axis), neutral)
    total = combine.reduce(terms, axis + 1, initial=neutral if initial is None else initial)
    return np.asarray(total / lengths.squeeze(axis + 1) if reduce == "mean" else total)


def _segment_accuracy(case: Case) -> Accuracy:
    """Each element is folded into the output, as in scatter_reduce."""
    reduce = case.args["reduce"]
    if reduce in ("max", "min"):
        return ELEMENTWISE
    return ACCUMULATING.but(degree=math.inf if reduce == "prod" else 1, stepwise=True)


def _segment_samples(case: Case) -> Batch | None:
    x, axis = case.args["data"], case.kwargs.get("axis", 0)
    if axis % x.ndim:
        return Batch(dict.fromkeys(case.tensors, 0))
    return Batch({"data": 1}, 1) if x.ndim > 1 else None


def _segment_traits(case: Case) -> dict[str, bool]:
    """`lone_odd_axis`: a tensor has length 1 along an inner axis, and a stride there that no new tensor would have.

    `rows_fit`: the data and the segments have the same dims before the axis.
    """
    x = case.args["data"]
    axis = case.kwargs.get("axis", 0) % x.ndim
    odd = [
        spec.shape[axis] == 1 and spec.layout.placement(spec.shape)[0][axis] != math.prod(spec.shape[axis + 1 :])
        for spec in case.tensors.values()
        if spec.ndim > axis
    ]
    return {
        "lone_odd_axis": axis > 0 and any(odd),
        "rows_fit": all(spec.shape[:axis] == x.shape[:axis] for spec in case.tensors.values()),
        "has_ties": np.unique(x.array).size < x.numel,
    }


op(
    "torch.segment_reduce",
    _segmented,
    reference=_segment_reduce,
    accuracy=_segment_accuracy,
    returns=lambda case: case.args["data"].dtype,
    batch=_segment_samples,
    traits=_segment_traits,
    undrawn={"indices": "it is in the signature, but neither described nor implemented"},
)

_SCALES = (0.25, 0.1, 1.0, 2.0**-7, 0.03, 3.0, 1e-4)
_LEVELS = ((0, 255), (-128, 127), (0, 15), (-8, 7), (-32768, 32767), (0, 1))


def _per_tensor(draw: Draw) -> Case:
    (low, high), scale = draw.choice(_LEVELS), draw.choice(_SCALES)
    zero_point = draw.integer(low, high) if draw.flag() else 0
    boxed = draw.flag(0.3)
    return args(
        input=draw.tensor(draw.shape()),
        scale=draw.literal(scale, float32, constant=True) if boxed else scale,
        zero_point=draw.literal(zero_point, int32) if boxed else zero_point,
        quant_min=low,
        quant_max=high,
    )


def _per_channel(draw: Draw) -> Case:
    x, (low, high) = draw.tensor(draw.shape(1)), draw.choice(_LEVELS)
    axis = draw.integer(0, x.ndim - 1)
    scales, zero_points = (uniform(draw.seed(), x.shape[axis]) for _ in range(2))
    zero_points = np.floor(low + zero_points * (high - low + 1))
    return args(
        input=x,
        scale=draw.literal(np.take(_SCALES, (scales * len(_SCALES)).astype(int)), float32, constant=True),
        zero_point=draw.literal(zero_points, draw.choice([int32, int32, float32]), constant=True),
        axis=axis,
        quant_min=low,
        quant_max=high,
    )


def _fake_quantized(x: Array, scale: Any, zero_point: Any, low: int, high: int) -> Array:
    """NaN has no level. Nor is it settled next to a half, unless the scale is a power of two and divides exactly."""
    steps = x / scale
    near_half = (np.abs(steps % 1 - 0.5) < 4 * float32.eps * np.abs(steps)) & (np.abs(steps) <= high - low + 1)
    values = (np.clip(np.rint(steps) + zero_point, low, high) - zero_point) * scale
    return np.ma.array(values, mask=np.isnan(x) | (near_half & (np.frexp(scale)[0] != 0.5)))


def _fake_quantized_channels(x: Array, scale: Array, zero_point: Array, axis: int, low: int, high: int) -> Array:
    shape = (-1, *(1,) * (x.ndim - axis - 1))
    return _fake_quantized(x, scale.reshape(shape), np.rint(zero_point).reshape(shape), low, high)


def _channel_traits(case: Case) -> dict[str, bool]:
    steps = np.moveaxis(case.args["input"].array, case.args["axis"], -1) / case.args["scale"].array
    return {"near_half_step": bool((np.abs(steps % 1 - 0.5) < 0.01).any())}


_FAKE_QUANTIZE: dict[str, Any] = {
    "accuracy": ELEMENTWISE,
    "dtypes": [float32],
    "returns": lambda case: float32,
    "exempt": dict.fromkeys(("gradient", "second_order"), "the gradient passes straight through the rounding"),
}
op("torch.fake_quantize_per_tensor_affine", _per_tensor, reference=_fake_quantized, **_FAKE_QUANTIZE)
op(
    "torch.fake_quantize_per_channel_affine",
    _per_channel,
    reference=_fake_quantized_channels,
    traits=_channel_traits,
    **_FAKE_QUANTIZE,
)

view("torch.Tensor.real", one_tensor(), np.real, template="{input}.real", result=lambda dtype: dtype.real)
view(
    "torch.Tensor.imag",
    one_tensor(),
    np.imag,
    template="{input}.imag",
    result=lambda dtype: dtype.real,
    dtypes=COMPLEXES,
)

_PYTHON_VALUES: dict[str, Any] = {
    "host_result": True,
    "exempt": dict.fromkeys(("vmap", "fake"), "Python values need data, which batched and fake tensors do not give"),
}
op(
    "torch.is_nonzero",
    lambda draw: args(input=draw.tensor((1,) * draw.integer(0, 3), sentinels=(0,))),
    reference=lambda x: bool(x.item()),
    accuracy=EXACT,
    **_PYTHON_VALUES,
)
op(
    "torch.Tensor.tolist",
    # Each element is compared on its own.
    lambda draw: args(input=draw.tensor(draw.shape(0, 3, high=4))),
    reference=np.ndarray.tolist,
    refusals={"not supported for tensor subclasses": "it reads the memory directly, which a wrapper does not have"},
    accuracy=COPY,
    **_PYTHON_VALUES,
)


def _accessor(name: str, layout: Any, part: Callable[[Array, Array, Any], Array]) -> None:
    """`part` takes the distinct indices, the dense matrix and its size, all transposed for a column-major layout."""

    def reference(indices: Array, values: Array, size: Any, layout: str) -> Array:
        indices, size = (indices[::-1], size[::-1]) if layout.endswith("csc") else (indices, size)
        return part(np.unique(indices, axis=1), dense(indices, values, size), size)

    sparse_op(
        f"torch.Tensor.{name}",
        lambda draw: args(**sparse_parts(draw, (draw.size(), draw.size()), [layout])),
        template=SPARSE + ".coalesce()" * (layout == COO) + f".{name}()",
        observe="",
        aliasing=True,
        reference=reference,
        accuracy=ACCUMULATING.but(degree=1, stepwise=True) if name == "values" else EXACT,
        dtypes=PROMOTABLE,
    )


def _starts(indices: Array, matrix: Array, size: Any) -> Array:
    return np.searchsorted(indices[0], np.arange(size[0] + 1))


_accessor("indices", COO, lambda indices, matrix, size: indices)
_accessor("values", COO, lambda indices, matrix, size: matrix[tuple(indices)])
_accessor("crow_indices", CSR, _starts)
_accessor("ccol_indices", CSC, _starts)
_accessor("col_indices", CSR, lambda indices, matrix, size: indices[1])
_accessor("row_indices", CSC, lambda indices, matrix, size: indices[1])


def _enlarged(draw: Draw) -> Case:
    """A tensor with specified elements may only grow. Growing a dense dim leaves its new values undefined."""
    size = draw.shape(1, 3)
    parts = sparse_parts(draw, size, constant=True)
    larger = tuple(length + draw.integer(0, 3) for length in size)
    return args(indices=parts["indices"], values=parts["values"], size=size, larger=larger)


for _name, _kept in (("sparse_resize_", 1), ("sparse_resize_and_clear_", 0)):
    sparse_op(
        f"torch.Tensor.{_name}",
        _enlarged,
        # The clone keeps the call from resizing the tensors that the sparse one was made of.
        template=f"{UNCOALESCED}.clone().{_name}({{larger}}, len({{larger}}), 0)",
        reference=lambda indices, values, size, larger, kept=_kept: dense(
            indices, values if kept else np.zeros_like(values), larger
        ),
        accuracy=ACCUMULATING.but(degree=1, stepwise=True),
        dtypes=PROMOTABLE,
    )
