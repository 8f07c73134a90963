"""Shapes and dims."""

import math

from hypothesis import strategies as st

from ..layout import Shape
from ..style import DEFAULT
from ._common import drawing, from_generator, interval, limited, require, whole_number


def shapes(
    *,
    min_dims: int = 0,
    max_dims: int | None = None,
    min_side: int = 0,
    max_side: int | None = None,
    max_elements: int = 70_000,
) -> st.SearchStrategy[Shape]:
    """Shapes that are mostly small, but also 0-d, empty, square, around the SIMD block sizes, or past the threading grain.

    They shrink towards fewer dims of length 1. `max_dims` is 5 unless `min_dims` is more.
    """
    interval("min_dims", min_dims, "max_dims", max_dims)
    interval("min_side", min_side, "max_side", max_side)
    whole_number("max_elements", max_elements, 1)
    require(
        min_side**min_dims <= max_elements,
        f"max_elements={max_elements} is too few for min_dims={min_dims} of min_side={min_side}",
    )
    most = max(min_dims, 5) if max_dims is None else max_dims
    most = next(rank for rank in range(most, -1, -1) if min_side**rank <= max_elements)
    style, high = limited(DEFAULT, max_elements), 1 << 30 if max_side is None else max_side

    def generate(draw: st.DrawFn) -> Shape:
        shape = list(drawing(draw, style=style).shape(min_dims, most, low=min_side, high=high))
        while math.prod(shape) > max_elements:
            shape[shape.index(max(shape))] = max(min_side, max(shape) // 2)
        return tuple(shape)

    return from_generator(generate)


def broadcastable_shapes(
    count: int = 2, *, shape: st.SearchStrategy[Shape] | None = None
) -> st.SearchStrategy[tuple[Shape, ...]]:
    """`count` shapes that broadcast together: any of them may lack leading dims of a drawn `shape`, or have 1 in their place.

    They shrink towards equal shapes.
    """
    whole_number("count", count, 1)
    require(
        shape is None or isinstance(shape, st.SearchStrategy), f"shape={shape!r} must be a strategy, such as shapes()"
    )
    full = shapes() if shape is None else shape

    def generate(draw: st.DrawFn) -> tuple[Shape, ...]:
        whole, choices = tuple(draw(full)), drawing(draw)
        return tuple(choices.broadcastable(whole, 0.5) for _ in range(count))

    return from_generator(generate)


def broadcastable_pairs(*, shape: st.SearchStrategy[Shape] | None = None) -> st.SearchStrategy[tuple[Shape, ...]]:
    """Two shapes that broadcast together, either way."""
    return broadcastable_shapes(2, shape=shape)


def dims(ndim: int) -> st.SearchStrategy[int]:
    """A dim of a tensor with `ndim` dims, counted from either end. Shrinks to 0."""
    whole_number("ndim", ndim)
    return from_generator(lambda draw: drawing(draw).dim(ndim))


def dim_tuples(ndim: int, *, min_size: int = 1) -> st.SearchStrategy[tuple[int, ...]]:
    """Distinct dims in any order, as a reduction takes them. Shrinks to fewer."""
    whole_number("ndim", ndim)
    interval("min_size", min_size, "ndim", max(ndim, 1))
    return from_generator(lambda draw: drawing(draw).dims(ndim, min_size=min_size))
