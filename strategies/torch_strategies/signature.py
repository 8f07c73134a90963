"""Signatures: NumPy's gufunc notation, extended to say how a call's tensors fit together.

`(m, k), (k, n)` names sizes. `*b` is any number of dims and `*#b` dims that broadcast; `2*h`, `h*d` and `n+1` are derived.
`int[0:v](n)` holds integers from 0 up to v, `float[0:1](n)` bounded floats, `bool(n)` a mask, and any dtype name fixes
the dtype. `dim` is an axis of the first tensor and `scalar` a Python number. Without a shape, `int[1:n+1]` and
`float[0:1]` are Python numbers too, and so is the name of an earlier size. `weight: (d)` names an argument.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from .case import Case, TensorSpec
from .draw import Draw
from .dtype import DTYPES, INTEGER, DType, float64, int64
from .layout import Shape
from .value import Range

_NAME = r"[A-Za-z_]\w*"
_SIZE = re.compile(
    rf"(?:(?P<factor>\d+)\s*\*\s*)?(?P<names>{_NAME}(?:\s*\*\s*{_NAME})*)(?:\s*\+\s*(?P<plus>\d+))?|(?P<fixed>\d+)"
)
_DIMS = re.compile(rf"\*(?P<broadcast>#?)(?P<name>{_NAME})")
_NUMBER = re.compile(r"-?(?:inf\b|\d+\.?\d*(?:e[-+]?\d+)?)(?![\d\s]*\*)")
_DEFAULT_NAMES = ("input", "other")
LONGEST = 1 << 30
# The dims that each name stands for: one, unless it has a star.
Sizes = dict[str, Shape]


class SignatureError(ValueError):
    """A signature that cannot be read. The message points at the place."""


@dataclass(frozen=True)
class Size:
    """`factor` times the sizes in `names`, and `plus`; with `many`, the dims of the one name."""

    names: tuple[str, ...]
    factor: int = 1
    plus: int = 0
    many: bool = False
    broadcast: bool = False

    def dims(self, sizes: Sizes) -> Shape:
        if self.many:
            return sizes[self.names[0]]
        return (self.factor * math.prod(sizes[name][0] for name in self.names) + self.plus,)


@dataclass(frozen=True)
class Parameter:
    """`kind` is "dim", "scalar", "", "float", "int" or a dtype's name. A number that has a size is that size."""

    name: str
    kind: str
    sizes: tuple[Size, ...] = ()
    bounds: tuple[float | Size, float | Size] | None = None
    is_tensor: bool = True
    labelled: bool = False

    @property
    def dtype(self) -> DType | None:
        """None for the case's main dtype."""
        return int64 if self.kind == "int" else DTYPES.get(self.kind)

    @property
    def bounding(self) -> list[str]:
        return [name for bound in self.bounds or () if isinstance(bound, Size) for name in bound.names]

    def range(self, sizes: Sizes) -> Range:
        """The values that it may hold. An integer's upper bound is left out, as in a slice."""
        low, high = (b.dims(sizes)[0] if isinstance(b, Size) else b for b in self.bounds or (-math.inf, math.inf))
        return Range(low, high - (self.dtype is not None and self.dtype.kind == INTEGER))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.many: dict[str, bool] = {}

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.at if at is None else at
        shown = re.sub(r"\s", " ", self.text)
        raise SignatureError(f"bad signature: {problem}\n    {shown}\n    {' ' * at}^")

    def take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        self.at = len(self.text) - len(self.text[self.at :].lstrip())
        if match := re.compile(pattern).match(self.text, self.at):
            self.at = match.end()
        return match

    def need(self, pattern: str | re.Pattern[str], what: str) -> re.Match[str]:
        return self.take(pattern) or self.fail(f"expected {what}")

    def parameters(self) -> tuple[Parameter, ...]:
        found = [self.parameter([])]
        while not self.take(r",?\s*$"):
            self.need(",", "',' between arguments")
            found.append(self.parameter(found))
        return tuple(found)

    def parameter(self, earlier: list[Parameter]) -> Parameter:
        label = self.take(rf"({_NAME})\s*:")
        word = self.take(_NAME)
        kind, place = word[0] if word else "", len(earlier)
        name = label[1] if label else "dim" if kind == "dim" else _DEFAULT_NAMES[place] if place < 2 else f"arg{place}"
        if any(parameter.name == name for parameter in earlier):
            self.fail(f"two arguments are named {name!r}; name them as in 'x: (n)'", label and label.start())
        if kind == "dim" and not any(parameter.is_tensor for parameter in earlier):
            self.fail("dim needs a tensor before it", word and word.start())
        number = Parameter(name, kind, is_tensor=False, labelled=bool(label))
        if kind in ("dim", "scalar"):
            return number
        if self.many.get(kind) is False:
            return replace(number, kind="int", sizes=(Size((kind,)),))
        if word and kind not in ("int", "float", *DTYPES):
            self.fail(f"unknown type {kind!r}; use int, float, a dtype's name, dim, scalar or a size", word.start())
        bounds = self.bounds() if self.take(r"\[") else None
        if kind in ("int", "float") and self.take(r"(?=,|$)"):
            return replace(number, bounds=bounds)
        self.need(r"\(", "'(' to open a shape")
        sizes = []
        while not self.take(r"\)"):
            sizes.append(self.dims() or self.size())
            self.need(r",|(?=\))", "',' or ')'")
        return Parameter(name, kind, tuple(sizes), bounds, labelled=bool(label))

    def bounds(self) -> tuple[float | Size, float | Size]:
        start, low = self.at, self.bound("a lower bound")
        self.need(":", "':' between the bounds")
        high = self.bound("an upper bound")
        self.need(r"\]", "']'")
        if isinstance(low, float) and isinstance(high, float) and low >= high:
            self.fail("the lower bound must be below the upper", start)
        return low, high

    def bound(self, what: str) -> float | Size:
        return float(match[0]) if (match := self.take(_NUMBER)) else self.size(what)

    def dims(self) -> Size | None:
        if match := self.take(_DIMS):
            self.declare(match["name"], True, match.start())
        return match and Size((match["name"],), many=True, broadcast=bool(match["broadcast"]))

    def size(self, what: str = "a size such as n, 3, 2*h or *b") -> Size:
        match = self.need(_SIZE, what)
        if match["fixed"]:
            return Size((), int(match["fixed"]))
        names = tuple(re.findall(_NAME, match["names"]))
        for name in names:
            self.declare(name, False, match.start())
        return Size(names, int(match["factor"] or 1), int(match["plus"] or 0))

    def declare(self, name: str, many: bool, at: int) -> None:
        if self.many.setdefault(name, many) != many:
            self.fail(f"{name!r} is used both as one size and as *{name}", at)


class Signature:
    """A parsed signature; calling it draws a case.

    `sizes` gives a named size, or each of the dims of a `*name`, its (lowest, highest) value. Past `most` elements in
    one tensor, the longest dims give way.
    """

    def __init__(self, text: str, sizes: Mapping[str, tuple[int, int]] | None = None, most: float = math.inf) -> None:
        parser = _Parser(text)
        self.text, self.parameters, self.many, self.most = text, parser.parameters(), parser.many, most
        # A size that bounds values cannot be 0, or there would be no value to draw.
        bounding = [name for parameter in self.parameters for name in parameter.bounding]
        self.limits = dict.fromkeys(bounding, (1, LONGEST)) | dict(sizes or {})
        self.limits |= {name: (max(self.limits[name][0], 1), max(self.limits[name][1], 1)) for name in bounding}

    def _limit(self, name: str) -> tuple[int, int]:
        return self.limits.get(name, (0, LONGEST))

    def _length(self, draw: Draw, name: str) -> int:
        low, high = self._limit(name)
        # Counted from the lowest, so that a wide hidden size leaves the other dims their room.
        return draw.size(low, high) if low <= 1 else low - 1 + draw.size(1, high - low + 1)

    def _draw_sizes(self, draw: Draw) -> Sizes:
        sizes: Sizes = {}
        every = [size for parameter in self.parameters for size in parameter.sizes[::-1]]
        for name in [*(name for size in every for name in size.names), *self.many]:
            if name not in sizes and not self.many[name]:
                sizes[name] = (self._length(draw, name),)
        for name in self.many:
            if name not in sizes:
                low, high = self._limit(name)
                sizes[name] = draw.shape(0, 5 if all(size.many for size in every) else 3, low=low, high=high)
        while any(math.prod(n for size in p.sizes for n in size.dims(sizes)) > self.most for p in self.parameters):
            long = [
                (n, name, at)
                for name, dims in sizes.items()
                for at, n in enumerate(dims)
                if n > max(self._limit(name)[0], 3)
            ]
            if not long:
                break
            n, name, at = max(long)
            sizes[name] = (*sizes[name][:at], max(n // 2 + 1, self._limit(name)[0]), *sizes[name][at + 1 :])
        return sizes

    def __call__(self, draw: Draw) -> Case:
        sizes = self._draw_sizes(draw)
        arguments: dict[str, Any] = {}
        for parameter in self.parameters:
            if parameter.kind == "dim":
                arguments[parameter.name] = draw.dim(next(a for a in arguments.values() if type(a) is TensorSpec).ndim)
            else:
                arguments[parameter.name] = (_tensor if parameter.is_tensor else _number)(draw, parameter, sizes)
        return Case(args=arguments)

    def sizes_of(self, arguments: Mapping[str, Any]) -> Sizes | None:
        """The named sizes that give these arguments' shapes, or None if there are none."""
        single: list[tuple[Size, int]] = []
        groups: list[tuple[Size, Shape]] = []
        for parameter in (p for p in self.parameters if p.name in arguments):
            value, stars = arguments[parameter.name], [at for at, size in enumerate(parameter.sizes) if size.many]
            if len(stars) > 1 or not (parameter.is_tensor or parameter.sizes):
                continue
            shape, sizes = list(value.shape) if parameter.is_tensor else [value], list(parameter.sizes)
            if stars and len(shape) >= len(sizes) - 1:
                dims = slice(stars[0], stars[0] + len(shape) - len(sizes) + 1)
                groups.append((sizes.pop(stars[0]), tuple(shape[dims])))
                del shape[dims]
            if len(shape) != len(sizes):
                return None
            single += zip(sizes, shape, strict=True)
        return _solved(single, groups)

    def admits(self, arguments: Mapping[str, Any]) -> bool:
        """Whether these shapes and integers could have been drawn. Shrinking by cutting tensors can lose that."""
        found = self.sizes_of(arguments)
        if found is None or any(not self._limit(k)[0] <= n <= self._limit(k)[1] for k in found for n in found[k]):
            return False
        known = [p for p in self.parameters if p.kind == "int" and p.bounds and not p.is_tensor and p.name in arguments]
        ranges = {p.name: p.range(found) for p in known if set(p.bounding) <= set(found)}
        return all(within.low <= arguments[name] <= within.high for name, within in ranges.items())


def _solved(single: list[tuple[Size, int]], groups: list[tuple[Size, Shape]]) -> Sizes | None:
    found: Sizes = {}
    for size, length in sorted(single, key=lambda pair: len(pair[0].names)):
        step = size.factor * math.prod(found[name][0] for name in size.names if name in found)
        free, rest = [name for name in size.names if name not in found], length - size.plus
        if not (rest >= 0 and rest % step == 0 if free and step else rest == step):
            return None
        found |= {free[0]: (rest // step,)} if len(free) == 1 and step else {}
    for size, dims in groups:
        try:
            found[size.names[0]] = np.broadcast_shapes(found.get(size.names[0], ()), dims)
        except ValueError:
            return None
    return found if all(size.broadcast or dims == size.dims(found) for size, dims in groups) else None


def _number(draw: Draw, parameter: Parameter, sizes: Sizes) -> Any:
    if parameter.sizes:
        return parameter.sizes[0].dims(sizes)[0]
    if parameter.kind == "scalar":
        return draw.scalar()
    within = parameter.range(sizes)
    if parameter.kind == "float":
        return float(draw.scalar(float64, within=within, calm=True))
    if within.high - within.low < LONGEST:
        return draw.integer(math.ceil(within.low), math.floor(max(within.low, within.high)))
    return draw.scalar(int64, within=within, calm=True)


def _tensor(draw: Draw, parameter: Parameter, sizes: Sizes) -> TensorSpec:
    shape: Shape = ()
    for size in parameter.sizes:
        shape += draw.broadcastable(size.dims(sizes)) if size.broadcast else size.dims(sizes)
    return draw.tensor(shape, parameter.dtype or draw.dtype, within=parameter.bounds and parameter.range(sizes))
