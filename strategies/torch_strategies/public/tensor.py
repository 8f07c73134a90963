"""Tensors, their layouts and value distributions, and mixes of tensors with scalars."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from ..build import build
from ..case import TensorSpec
from ..dtype import COMPLEX, DType
from ..layout import ORDERS, PLAIN, Layout, Shape
from ..style import DEFAULT
from ..value import DISTRIBUTIONS, FINITE, SEEDS, Range, Recipe, expand
from ._common import DTypes, dtype_strategy, from_generator, known_dtype, one_of_names, require, whole_number
from .number import Scalar, scalars
from .shape import broadcastable_shapes, shapes

_EVERY_DISTRIBUTION = tuple(
    sorted((name for palette in DEFAULT.palettes for name in palette), key=list(DISTRIBUTIONS).index)
)
# One draw costs Hypothesis more than the tensor costs NumPy, so one holds the layout, the distribution and the seed.
_CHOICES = st.binary(min_size=5, max_size=5)


def distributions(*, names: str | Sequence[str] = _EVERY_DISTRIBUTION) -> st.SearchStrategy[str]:
    """Names of value distributions, for `tensors(values=...)`. Shrinks to the first, by default "normal"."""
    return st.sampled_from(one_of_names("names", names, list(DISTRIBUTIONS)))


def _every_layout() -> list[Layout]:
    single = [
        *(Layout(order) for order in ORDERS[1:]),
        *(Layout(gap=dim) for dim in (-1, 0, -2)),
        *(Layout(offset=offset) for offset in (1, 3)),
        *(Layout(expanded=dim) for dim in (0, -1)),
        Layout(conj=True),
        Layout(neg=True),
    ]
    mixed = [Layout(order, gap, offset, conj=offset > 0) for order in ORDERS[1:] for gap, offset in ((-1, 0), (0, 1))]
    return [PLAIN] * (len(single) + len(mixed)) + single + mixed


_LAYOUTS = _every_layout()


def layouts() -> st.SearchStrategy[Layout]:
    """Layouts for `tensors(layout=...)`: half contiguous, the rest permuted, channels_last, gapped, offset, expanded, or
    with a lazy conj or neg bit. Shrinks to contiguous.
    """
    return st.sampled_from(_LAYOUTS)


def _range(min_value: float | None, max_value: float | None, finite: bool) -> Range | None:
    for name, bound in (("min_value", min_value), ("max_value", max_value)):
        require(
            bound is None or (isinstance(bound, int | float) and not math.isnan(bound)),
            f"{name}={bound!r} must be a number",
        )
    widest = FINITE if finite else Range()
    within = Range(widest.low if min_value is None else min_value, widest.high if max_value is None else max_value)
    require(within.low <= within.high, f"min_value={min_value} must not be above max_value={max_value}")
    return within if finite or within != widest else None


def _holds_any(dtype: DType, within: Range | None) -> None:
    if within is not None:
        sample = expand(Recipe(), (4,), dtype, within).astype(dtype.widest.holder if dtype.inexact else dtype.holder)
        require(
            within.holds(sample).all(),
            f"{dtype} has no value between min_value={within.low} and max_value={within.high}",
        )


def tensors(
    *,
    shape: Sequence[int] | st.SearchStrategy[Shape] | None = None,
    dtype: DTypes = torch.float32,
    values: str | Sequence[str] | st.SearchStrategy[str] | None = None,
    layout: Layout | st.SearchStrategy[Layout] | None = None,
    min_value: float | None = None,
    max_value: float | None = None,
    finite: bool = False,
    device: str | torch.device = "cpu",
    requires_grad: bool = False,
) -> st.SearchStrategy[torch.Tensor]:
    """Tensors of any shape, values and layout. A few choices are drawn and NumPy expands them, so size costs little.

    They shrink towards small, contiguous tensors of normal values. Bounds, or `finite`, rule out NaN. `Layout()` is contiguous.
    """
    if shape is not None and not isinstance(shape, st.SearchStrategy):
        require(isinstance(shape, list | tuple), f"shape={shape!r} must be a tuple of sizes or a strategy")
        for size in shape:
            whole_number("shape", size)
    require(
        layout is None or isinstance(layout, Layout | st.SearchStrategy),
        f"layout={layout!r} must be a Layout or a strategy",
    )
    try:
        where = str(torch.device(device))
    except (RuntimeError, TypeError):
        require(False, f"device={device!r} is not a device")
    within = _range(min_value, max_value, finite)
    given: dict[str, Any] = {
        "shape": shapes() if shape is None else shape,
        "dtype": dtype_strategy(dtype) if not isinstance(dtype, torch.dtype) else known_dtype("dtype", dtype),
        "values": values,
        "layout": layout,
    }
    drawn = {name: each for name, each in given.items() if isinstance(each, st.SearchStrategy)}
    names = (
        ()
        if "values" in drawn
        else one_of_names("values", _EVERY_DISTRIBUTION if values is None else given["values"], list(DISTRIBUTIONS))
    )

    def check(kind: DType) -> None:
        require(
            kind.inexact or not requires_grad, f"requires_grad=True needs a floating-point or complex dtype, not {kind}"
        )
        _holds_any(kind, within)

    for each in () if isinstance(dtype, st.SearchStrategy) else dtype if isinstance(dtype, list | tuple) else [dtype]:
        check(known_dtype("dtype", each))

    def make(choices: bytes, chosen: dict[str, Any] = given) -> torch.Tensor:
        kind = chosen["dtype"]
        if isinstance(dtype, st.SearchStrategy):
            check(kind)
        laid = chosen["layout"] or _LAYOUTS[choices[0] * len(_LAYOUTS) >> 8]
        laid = laid._replace(conj=laid.conj and kind.kind == COMPLEX, neg=laid.neg and kind.inexact)
        distribution = names[choices[1] * len(names) >> 8] if names else chosen["values"]
        recipe = Recipe(distribution, int.from_bytes(choices[2:]) % len(SEEDS))
        return build(TensorSpec(tuple(chosen["shape"]), kind, recipe, laid, within), where).requires_grad_(
            requires_grad
        )

    if not drawn:
        return _CHOICES.map(make)
    return st.tuples(*drawn.values(), _CHOICES).map(
        lambda parts: make(parts[-1], given | dict(zip(drawn, parts, strict=False)))
    )


def operands(
    count: int = 2, *, dtype: DTypes = torch.float32, shape: st.SearchStrategy[Shape] | None = None
) -> st.SearchStrategy[tuple[torch.Tensor | Scalar, ...]]:
    """`count` operands that broadcast: tensors, 0-d tensors and Python scalars in any order, at least one a tensor.

    Each has its own dtype if `dtype` allows several. Shrinks towards tensors of one shape.
    """
    every_shape, scalar = broadcastable_shapes(count, shape=shape), scalars(dtype=dtype)
    form = st.sampled_from(["tensor", "tensor", "tensor", "0-d", "scalar"])

    def generate(draw: st.DrawFn) -> tuple[torch.Tensor | Scalar, ...]:
        forms = [draw(form) for _ in range(count)]
        forms[0] = "tensor" if set(forms) == {"scalar"} else forms[0]
        pairs = zip(forms, draw(every_shape), strict=True)
        return tuple(
            draw(scalar if how == "scalar" else tensors(shape=() if how == "0-d" else size, dtype=dtype))
            for how, size in pairs
        )

    return from_generator(generate)
