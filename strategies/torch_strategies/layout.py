"""How a tensor's elements lie in memory."""

from typing import NamedTuple

from .choices import Source, weighted
from .dtype import COMPLEX, DType

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """A layout that fits any shape; the default is contiguous. Dims wrap around the tensor's rank.

    `order` is "", "transposed" (last two dims), "reversed", "rotated" or "channels_last". `gap` is the dim that skips
    every other slot, and `expanded` the dim of stride 0. `conj` and `neg` are torch's lazy bits. `shares` names an
    earlier argument that is the very same memory.
    """

    order: str = ""
    gap: int | None = None
    offset: int = 0
    expanded: int | None = None
    conj: bool = False
    neg: bool = False
    shares: str = ""

    def stored_shape(self, shape: Shape) -> Shape:
        """The shape of the distinct elements."""
        if self.expanded is None or not shape:
            return shape
        dim = self.expanded % len(shape)
        return (*shape[:dim], min(shape[dim], 1), *shape[dim + 1 :])

    def placement(self, shape: Shape) -> tuple[Shape, int]:
        """The strides for `shape`, and the number of slots that the storage needs."""
        rank = len(shape)
        gap = self.gap % rank if rank and self.gap is not None else None
        strides, step = [0] * rank, 1
        for dim in reversed(_outermost_first(self.order, rank)):
            step *= 2 if dim == gap else 1
            strides[dim] = step
            step *= max(shape[dim], 1)
        return tuple(strides), step + 2 * self.offset

    def tags(self, shape: Shape) -> list[str]:
        """The ways in which a tensor of `shape` is really not plain."""
        long = [dim for dim in _outermost_first(self.order, len(shape)) if shape[dim] > 1]
        found = {
            "channels_last" if self.order == "channels_last" and len(shape) > 3 else "transposed": long != sorted(long),
            "gapped": self.gap is not None and bool(shape),
            "offset": self.offset > 0,
            "expanded": self.stored_shape(shape) != shape,
            "conj": self.conj,
            "neg": self.neg,
            "shared": bool(self.shares),
        }
        return [tag for tag, present in found.items() if present]


PLAIN = Layout()
ORDERS = ("", "transposed", "channels_last", "reversed", "rotated")


def _outermost_first(order: str, rank: int) -> list[int]:
    dims = list(range(rank))
    if rank < 2 or not order:
        return dims
    if order == "reversed":
        return dims[::-1]
    if order == "rotated":
        return [*dims[1:], 0]
    if order == "channels_last" and rank > 2:
        return [0, *dims[2:], 1]
    return [*dims[:-2], rank - 1, rank - 2]


_ORDER = weighted(("", 5), ("transposed", 2), ("channels_last", 2), ("reversed", 1), ("rotated", 1))
_DENSE = weighted((False, 3), (True, 2))
_DENSE_ORDER = weighted(("transposed", 2), ("channels_last", 3), ("reversed", 1))
_GAP = weighted((None, 6), (-1, 3), (0, 1), (-2, 1))
_OFFSET = weighted((0, 6), (1, 1), (3, 1))
_EXPANDED = weighted((None, 14), (0, 1), (-1, 1), (1, 1))
_LAZY = weighted(("", 12), ("conj", 7), ("neg", 1))


def draw_layout(source: Source, dtype: DType, *, expandable: bool = True, lazy: bool = True) -> Layout:
    pick = source.pick
    order, gap, offset = pick(_ORDER, "layout"), pick(_GAP, "layout"), pick(_OFFSET, "layout")
    expanded, bit = pick(_EXPANDED, "layout"), pick(_LAZY, "layout")
    if pick(_DENSE, "layout"):
        # A gap sends most kernels to a contiguous copy. It is a dense tensor in another order that has paths of its own.
        order, gap, expanded = pick(_DENSE_ORDER, "layout"), None, None
    conj, neg = bit == "conj" and dtype.kind == COMPLEX, bit == "neg" and dtype.inexact
    return Layout(order, gap, offset, expanded if expandable else None, lazy and conj, lazy and neg)
