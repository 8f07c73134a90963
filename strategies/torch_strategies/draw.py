"""The vocabulary that generators are written in. Each is written once, and serves every `Source`."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .case import OMIT, TensorSpec
from .choices import Source
from .dtype import BOOL, COMPLEX, FLOAT, INTEGER, PROMOTABLE, Array, DType, bool_, int64, promote
from .layout import PLAIN, Layout, Shape, draw_layout
from .style import DEFAULT, Style
from .value import SEEDS, Range, Recipe, expand, normal, special_values, uniform

T = TypeVar("T")
_PERCENT = range(100)
_FLOAT_SCALARS = (1.0, 2.0, 0.5, -1.0, 0.0, 3.0, -0.5, -2.0, 0.1, 2.5, -0.3, 1e-3, 7.25)
_INT_SCALARS = (1, 2, 0, -1, 3, -2, 5, -7, 10)


class Draw:
    """Makes the choices of one case. `dtype` is its main dtype, and `dtypes` all that the op takes."""

    def __init__(self, source: Source, dtype: DType, style: Style = DEFAULT, dtypes: Sequence[DType] = PROMOTABLE):
        self.source, self.dtype, self.style, self.dtypes = source, dtype, style, dtypes
        self.regime = source.pick(style.regimes, "regime")
        self.palette = source.pick(style.palettes, "palette")
        self.odd_layouts = source.pick(style.odd_layouts, "odd layouts")
        self._room = self.regime.volume
        self._first_size: int | None = None

    @property
    def calm(self) -> bool:
        """Whether this case keeps to moderate, finite values."""
        return "special" not in self.palette

    def choice(self, table: Sequence[T]) -> T:
        """One of `table`, simplest first. An ordinary case takes the first."""
        return table[0] if self.style.ordinary else self.source.pick(table, "option")

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high` inclusive, shrinking to `low`."""
        return self.source.pick(range(low, high + 1), "integer")

    def flag(self, chance: float = 0.5, stream: str = "option") -> bool:
        return not self.style.ordinary and self.source.pick(_PERCENT, stream) >= 100 - 100 * chance

    def maybe(self, value: T, chance: float = 0.5) -> T:
        """`value`, or `OMIT` to leave the argument at its default."""
        return value if self.flag(chance) else OMIT

    def option(self, *values: T) -> T:
        """One of `values`, or `OMIT`."""
        return self.maybe(self.choice(values), max(0.5, 1 - 1 / len(values)))

    def subset(self, items: Sequence[T], *, min_size: int = 0) -> list[T]:
        """Distinct items in any order."""
        rest = list(items)
        return [rest.pop(self.integer(0, len(rest) - 1)) for _ in range(self.integer(min_size, len(rest)))]

    def size(self, low: int = 0, high: int = 1 << 30) -> int:
        """The length of a dim. The product of a case's sizes is limited, so later dims give way to a long one."""
        size = self.source.pick(self.regime.sizes, "size")
        if self.regime.equal:
            size = self._first_size = self._first_size or size
        elif size > min(self._room, high):
            size = 1 + size % max(min(self._room, high, 5), 1)
        size = min(max(size, low), high)
        self._room //= max(size, 1)
        return size

    def shape(self, min_rank: int = 0, max_rank: int = 5, *, low: int = 0, high: int = 1 << 30) -> Shape:
        rank = self.source.pick(self.style.ranks, "rank")
        if not min_rank <= rank <= max_rank:
            rank = min_rank if rank < min_rank else min_rank + rank % (max_rank - min_rank + 1)
        # Drawn innermost first, because kernels block and vectorise along the last dim.
        return tuple(self.size(low, high) for _ in range(rank))[::-1]

    def broadcastable(self, shape: Shape, chance: float = 0.35) -> Shape:
        """A shape that broadcasts to `shape`."""
        if not self.flag(chance, "broadcast"):
            return shape
        kept = shape[self.source.pick(range(len(shape) + 1), "broadcast") :]
        return tuple(1 if self.flag(0.35, "broadcast") else size for size in kept)

    def dim(self, rank: int) -> int:
        """An axis, counted from either end. torch lets a 0-d tensor have dims 0 and -1."""
        rank = max(rank, 1)
        return self.integer(0, rank - 1) - rank * self.flag(0.4)

    def dims(self, rank: int, *, min_size: int = 1) -> tuple[int, ...]:
        rank = max(rank, 1)
        return tuple(dim - rank * self.flag(0.3) for dim in self.subset(range(rank), min_size=min_size))

    def partner_dtype(self, chance: float = 0.25) -> DType:
        """The dtype of another operand: mostly the main one, or else one that promotes with it to a supported one."""
        if not self.flag(chance, "dtype") or self.dtype not in PROMOTABLE:
            return self.dtype
        table = [d for d in self.dtypes if d in PROMOTABLE and promote(d, self.dtype) in self.dtypes]
        return self.source.pick(table or [self.dtype], "dtype")

    def scalar(self, dtype: DType | None = None, *, within: Range | None = None, calm: bool = False) -> Any:
        """A Python scalar that `dtype` can hold, of its kind or lower. `calm` rules out special values."""
        dtype, pick = dtype or self.dtype, self.source.pick
        if dtype.kind == BOOL:
            return pick((True, False), "scalar")
        table: Sequence[Any] = _INT_SCALARS if dtype.kind == INTEGER else _FLOAT_SCALARS
        if dtype.inexact and self.flag(0.2, "scalar"):
            table = _INT_SCALARS
        elif not (calm or self.calm) and self.flag(0.4, "scalar"):
            table = special_values(dtype).tolist()
        if dtype.kind == INTEGER:
            table = [value for value in table if dtype.min <= value <= min(dtype.max, int64.max)]
        if within is not None:
            inside = [v for v in table if within.low <= v <= within.high and (v or not within.nonzero)]
            table = inside or expand(Recipe(), (3,), dtype.real, within).tolist()
        value = pick(table, "scalar")
        if dtype.kind == COMPLEX and self.flag(0.5, "scalar"):
            return complex(value, pick(_FLOAT_SCALARS, "scalar"))
        return value

    def seed(self) -> int:
        return self.source.pick(SEEDS, "seed")

    def layout(self, dtype: DType | None = None, *, expandable: bool = True, chance: float | None = None) -> Layout:
        if not self.flag(self.odd_layouts if chance is None else chance, "odd"):
            return PLAIN
        return draw_layout(self.source, dtype or self.dtype, expandable=expandable)

    def tensor(
        self,
        shape: Sequence[int],
        dtype: DType | None = None,
        *,
        within: Range | None = None,
        typical: Range | None = None,
        calm: bool = False,
        sentinels: tuple[float, ...] = (),
        layout: Layout | None = None,
        **flags: Any,
    ) -> TensorSpec:
        """A tensor of any values and layout. Values never leave `within`, and ordinary ones lie in `typical`.

        `calm` rules out extreme and non-finite values. `flags` are those of `TensorSpec`.
        """
        dtype = dtype or self.dtype
        palette = DEFAULT.palettes[0] if calm and not self.calm else self.palette
        recipe = Recipe(self.source.pick(palette, "values"), self.seed(), typical, sentinels)
        return TensorSpec(tuple(shape), dtype, recipe, layout or self.layout(dtype), within, **flags)

    def indices(self, shape: Sequence[int], low: int, high: int, dtype: DType = int64, **options: Any) -> TensorSpec:
        """Integers from `low` up to but not including `high`."""
        return self.tensor(shape, dtype, within=Range(low, max(high - 1, low)), calm=True, **options)

    def mask(self, shape: Sequence[int]) -> TensorSpec:
        return self.tensor(shape, bool_)

    def literal(
        self, values: Any, dtype: DType | None = None, *, layout: Layout | None = None, **flags: Any
    ) -> TensorSpec:
        """A tensor whose values are tied to each other, such as a permutation or a positive definite matrix."""
        dtype = dtype or self.dtype
        array = dtype.round(values)
        layout = layout or self.layout(dtype, expandable=False)
        return TensorSpec(array.shape, dtype, array, layout, fixed=True, **flags)

    def normal(self, shape: Sequence[int], dtype: DType | None = None) -> Array:
        """Standard normal values in float64 or complex128, to build a literal from."""
        seed, count = self.seed(), math.prod(shape)
        values = normal(seed, count) + (1j * normal(seed + 1, count) if (dtype or self.dtype).kind > FLOAT else 0)
        return values.reshape(shape)

    def permutation(self, shape: Sequence[int]) -> Array:
        """Each row along the last dim holds 0, 1, 2, ... in some order."""
        return np.argsort(uniform(self.seed(), math.prod(shape)).reshape(shape), axis=-1)
