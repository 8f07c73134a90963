"""Tensors made from a size, a value or Python data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY, EXACT
from ..case import OMIT, Case, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import PROMOTABLE, Array, DType, float32, int32, int64, promote, scalar_dtype
from ..entry import Generator, leading
from ._factory import (
    UNPINNED,
    Default,
    Promise,
    as_asked,
    followed_by,
    has_shape,
    input_dtype,
    like,
    memory_formats,
    model,
    new,
    promised,
    sized,
)


def _filled(name: str, inputs: Generator, values: Callable[..., Any], default: Default = float32) -> None:
    op(
        name,
        new(inputs, default),
        accuracy=COPY,
        out_sets_dtype=True,
        undrawn=UNPINNED,
        **promised(values, **as_asked(default)),
    )


def _fill_value(draw: Draw) -> dict[str, Any]:
    return {"fill_value": draw.scalar()}


def _model_and_size(draw: Draw) -> Case:
    return args(
        input=draw.tensor(draw.shape(0, 2, high=3), model(draw).args["input"].dtype, constant=True), size=draw.shape()
    )


def _eye(draw: Draw) -> Case:
    return args(n=draw.size(high=300), m=draw.maybe(draw.size(high=300)))


_filled("torch.zeros", sized, lambda size, **_: np.zeros(size))
_filled("torch.ones", sized, lambda size, **_: np.ones(size))
_filled(
    "torch.full",
    followed_by(sized, _fill_value),
    lambda size, value, **_: np.full(size, value),
    lambda case: scalar_dtype(case.args["fill_value"]),
)
_filled("torch.scalar_tensor", lambda draw: args(s=draw.scalar()), lambda value, **_: np.array(value))
_filled("torch.eye", _eye, lambda n, m=None, **_: np.eye(n, m))
_filled("torch.zeros_like", like, lambda x, **_: np.zeros(x.shape), input_dtype)
_filled("torch.ones_like", like, lambda x, **_: np.ones(x.shape), input_dtype)
_filled("torch.full_like", followed_by(like, _fill_value), lambda x, value, **_: np.full(x.shape, value), input_dtype)
_filled("torch.Tensor.new_zeros", _model_and_size, lambda x, size, **_: np.zeros(size), input_dtype)
_filled("torch.Tensor.new_ones", _model_and_size, lambda x, size, **_: np.ones(size), input_dtype)
_filled(
    "torch.Tensor.new_full",
    followed_by(_model_and_size, _fill_value),
    lambda x, size, value, **_: np.full(size, value),
    input_dtype,
)


def _unfilled(name: str, inputs: Generator, default: Default = float32, **promises: Promise) -> None:
    facts = promised(None, shape=has_shape, **as_asked(default), **promises)
    facts["undrawn"] = UNPINNED
    facts["refusals"] = {"is incompatible with 'out'": "out= has its own memory format"}
    op(name, new(inputs, default), accuracy=EXACT, observe="torch.zeros_like(r)", out_sets_dtype=True, **facts)


def _empty(draw: Draw) -> Case:
    size = draw.shape()
    return args(size=size).options(memory_format=draw.option(*memory_formats(len(size))[::-1]))


def _with_strides(generate: Generator) -> Generator:
    def generate_strided(draw: Draw) -> Case:
        case = generate(draw)
        # Strides that make elements overlap are documented as undefined.
        return args(**case.args, stride=draw.layout(chance=0.8).placement(case.args["size"])[0])

    return generate_strided


def _empty_permuted(draw: Draw) -> Case:
    size = draw.shape()
    return args(size=size, physical_layout=tuple(draw.subset(range(len(size)), min_size=len(size))))


_unfilled("torch.empty", _empty)
_unfilled("torch.empty_like", like, input_dtype)
_unfilled("torch.empty_strided", _with_strides(sized), strides="r.stride() == {stride}")
_unfilled("torch.empty_permuted", _empty_permuted, strides="r.permute({physical_layout}).is_contiguous()")
_unfilled("torch.Tensor.new_empty", _model_and_size, input_dtype)
_unfilled(
    "torch.Tensor.new_empty_strided", _with_strides(_model_and_size), input_dtype, strides="r.stride() == {stride}"
)


def _data(draw: Draw) -> Any:
    """A tensor, a number or nested lists, of a dtype that converts to the case's without loss."""
    narrower = [d for d in PROMOTABLE if draw.dtype in PROMOTABLE and promote(d, draw.dtype) is draw.dtype]
    exact = [d for d in narrower if d.inexact == draw.dtype.inexact]
    dtype = draw.choice(exact) if exact and draw.flag(0.3) else draw.dtype
    if draw.flag():
        return draw.tensor(draw.shape(0, 3, high=6), dtype).array.tolist()
    return draw.tensor(draw.shape(), dtype, constant=True)


def _inferred(case: Case) -> DType:
    data = case.args["data"]
    if isinstance(data, TensorSpec):
        return data.dtype
    values = np.array(data, object)
    return scalar_dtype(values.flat[0]) if values.size else float32


_NOT_DRAWN_FOR_DATA = UNPINNED | {
    "requires_grad": "it only sets a flag on the result, and changes no value",
    "layout": "new_tensor documents it, but does not accept it",
}


def _converted(name: str, inputs: Generator, default: Default = _inferred, **facts: Any) -> None:
    def generate(draw: Draw) -> Case:
        case = new(inputs, default, grad=False)(draw)
        return replace(case, kwargs={key: value for key, value in case.kwargs.items() if key != "layout"})

    def values(*positional: Any, dtype: DType | None = None, **_: Any) -> Array:
        if dtype is None:
            return np.array(positional[-1], positional[0].dtype if positional[1:] else None)
        return np.array(positional[-1], (dtype.widest if dtype.inexact else dtype).holder)

    op(
        name,
        generate,
        accuracy=COPY,
        undrawn=_NOT_DRAWN_FOR_DATA,
        **promised(values, dtype=as_asked(default)["dtype"]),
        **facts,
    )


def _of_data(draw: Draw) -> Case:
    return args(data=_data(draw))


_converted("torch.tensor", _of_data)
_converted("torch.as_tensor", _of_data, aliasing=True)
_converted("torch.asarray", _of_data, aliasing=True, options={"copy": [True, None]})
_converted(
    "torch.Tensor.new_tensor", lambda draw: args(input=draw.tensor((2,), constant=True), data=_data(draw)), input_dtype
)


def _triangle(draw: Draw) -> Case:
    row, col = draw.size(high=300), draw.size(high=300)
    return args(row=row, col=col).options(offset=draw.maybe(draw.integer(0, row + col + 4) - row - 2, 0.7))


for _name, _indices in (("torch.tril_indices", np.tril_indices), ("torch.triu_indices", np.triu_indices)):
    op(
        _name,
        new(_triangle, int64, grad=False),
        accuracy=EXACT,
        dtypes=(int64, int32),  # the two that are documented
        **promised(
            lambda row, col, offset=0, indices=_indices, **_: np.array(indices(row, offset, col)), **as_asked(int64)
        ),
    )


def _vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    return np.vander(x if x.dtype.kind in "fc" else x.astype(np.int64), N, increasing)


def _vander_input(draw: Draw) -> Case:
    columns = draw.maybe(draw.size(high=12))
    x = draw.tensor((draw.size(high=12) if columns is OMIT else draw.size(),))
    return args(x=x).options(N=columns, increasing=draw.option(True, False))


def _columns(case: Case) -> int:
    return int(case.kwargs.get("N", case.tensors["x"].numel))


op(
    "torch.vander",
    _vander_input,
    reference=_vander,
    accuracy=lambda case: ACCUMULATING.but(degree=max(_columns(case) - 1, 1), terms=_columns),
    batch=lambda case: leading("x")(case) if "N" in case.kwargs else None,
)
