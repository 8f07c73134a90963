"""Whole tensors copied, converted or overwritten."""

from typing import Any

import numpy as np

from ..accuracy import COPY, ELEMENTWISE, Accuracy
from ..case import DEVICE, Case, TensorSpec, args
from ..catalog import leave_out, op
from ..draw import Draw
from ..dtype import ALL, INTEGER, Array, DType, bfloat16, float16, float32
from ..layout import Shape
from ..value import Range
from ._moving import memory_format, moving, one_tensor, view, writable

leave_out("takes a Python callable", "torch.Tensor.apply_", "torch.Tensor.map_")


def _same(x: Array, **options: Any) -> Array:
    return x


def _in_format(draw: Draw, *, preserve: bool = True) -> Case:
    x = draw.tensor(draw.shape(4) if draw.flag(0.3) else draw.shape())
    return args(input=x).options(memory_format=memory_format(draw, x.ndim, preserve=preserve))


def _has_format(case: Case) -> str:
    wanted = case.kwargs.get("memory_format")
    if wanted is None and case.op.endswith("contiguous"):
        return "(r, r.is_contiguous())"
    kept = wanted is None or wanted.path.endswith("preserve_format")
    return "(r, True)" if kept else "(r, r.is_contiguous(memory_format={memory_format}))"


def _lazy(draw: Draw) -> Case:
    layout = draw.layout()._replace(
        conj=draw.dtype.holder.kind == "c" and draw.flag(), neg=draw.dtype.inexact and draw.flag()
    )
    return args(input=draw.tensor(draw.shape(), layout=layout))


def _same_and_true(x: Array, **options: Any) -> tuple[Array, bool]:
    return x, True


moving("torch.clone", _in_format, _same_and_true, identity=_has_format)
moving(
    "torch.Tensor.contiguous",
    lambda draw: _in_format(draw, preserve=False),
    _same_and_true,
    identity=_has_format,
    aliasing=True,
)
moving("torch.resolve_conj", _lazy, _same_and_true, identity="(r, not r.is_conj())", aliasing=True)
moving("torch.resolve_neg", _lazy, _same_and_true, identity="(r, not r.is_neg())", aliasing=True)
moving("torch.alias_copy", one_tensor(), _same)
view("torch.detach", one_tensor(), _same, copy=True)
op(
    "torch.Tensor.item",
    lambda draw: args(input=draw.tensor((1,) * draw.integer(0, 3))),
    reference=np.ndarray.item,
    accuracy=COPY,
    host_result=True,
    exempt=dict.fromkeys(
        ("vmap", "fake"), "a Python number needs the value, which batched and fake tensors do not give"
    ),
)


def _convertible(draw: Draw, shape: Shape, source: DType, target: DType) -> TensorSpec:
    """A float that an integer dtype cannot hold converts to an undefined value."""
    limited = source.inexact and target.kind == INTEGER
    return draw.tensor(shape, source, within=Range(target.min / 2, target.max / 2) if limited else None)


def _target(case: Case) -> DType:
    target: DType | TensorSpec = case.args.get("dtype") or case.args.get("other") or case.args["input"]
    return target if isinstance(target, DType) else target.dtype


def _conversion(case: Case) -> Accuracy:
    """Other dtypes reach the half types by way of float32, and so may round twice."""
    source, target = case.tensors.get("src", case.args["input"]).dtype, _target(case)
    return ELEMENTWISE if target in (float16, bfloat16) and source.real not in (float32, target) else COPY


def _converted(draw: Draw, spelling: str) -> Case:
    target = draw.choice([draw.dtype, *ALL])
    x = _convertible(draw, draw.shape(), draw.dtype, target)
    if spelling == "other":
        return args(input=x, other=draw.tensor((2,), target, constant=True))
    return args(input=x, device=DEVICE, dtype=target) if spelling == "device" else args(input=x, dtype=target)


def _to_inputs(draw: Draw) -> Case:
    case = _converted(draw, draw.choice(["dtype", "dtype", "device", "other"]))
    order = memory_format(draw, case.args["input"].ndim)
    return case.options(non_blocking=draw.option(False, True), copy=draw.option(True, False), memory_format=order)


def _cast(x: Array, like: Array | DType) -> Array:
    """`x` in the kind of `like`. Floats are rounded when they are compared."""
    holder = like.holder if isinstance(like, DType) else like.dtype
    x = x.real if x.dtype.kind == "c" and holder.kind in "iuf" else x
    return x.astype(np.result_type(holder, np.float64) if holder.kind in "fc" else holder)


def _converting(name: str, inputs: Any) -> None:
    op(
        name,
        inputs,
        reference=lambda x, *targets, **options: _cast(x, targets[-1]),
        returns=_target,
        accuracy=_conversion,
        aliasing=True,
    )


_converting("torch.Tensor.to", _to_inputs)
_converting("torch.Tensor.type", lambda draw: _converted(draw, "dtype").options(non_blocking=draw.option(False, True)))
_converting("torch.Tensor.type_as", lambda draw: _converted(draw, "other"))


def _copied_into(draw: Draw) -> Case:
    x = writable(draw, draw.shape())
    src = _convertible(draw, draw.broadcastable(x.shape), draw.choice(ALL) if draw.flag(0.4) else x.dtype, x.dtype)
    return args(input=x, src=src).options(non_blocking=draw.option(False, True))


def _diagonal_filled(draw: Draw) -> Case:
    shape = (draw.size(high=9),) * draw.integer(3, 4) if draw.flag(0.25) else draw.shape(2, 2)
    return args(input=writable(draw, shape), fill_value=draw.scalar()).options(wrap=draw.option(True, False))


def _fill_diagonal(x: Array, fill_value: complex, wrap: bool = False) -> Array:
    result = x.copy()
    np.fill_diagonal(result, np.asarray(fill_value, x.dtype), wrap)
    return result


def _in_place(name: str, inputs: Any, reference: Any, **facts: Any) -> None:
    """A method that changes `input` and returns it."""
    moving(
        name, inputs, lambda *arguments, **options: [reference(*arguments, **options)] * 2, mutates=["input"], **facts
    )


_in_place(
    "torch.Tensor.copy_",
    _copied_into,
    lambda x, src, non_blocking=False: np.broadcast_to(_cast(src, x), x.shape),
    accuracy=_conversion,
)
_in_place("torch.Tensor.zero_", lambda draw: args(input=writable(draw, draw.shape())), np.zeros_like)
_in_place(
    "torch.Tensor.fill_diagonal_",
    _diagonal_filled,
    _fill_diagonal,
    traits=lambda case: {"tall": case.args["input"].shape[0] > case.args["input"].shape[1] + 1},
)
