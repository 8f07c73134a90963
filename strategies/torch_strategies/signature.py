"""Signatures: NumPy's gufunc notation, extended to say how a call's tensors fit together.

`(m, k), (k, n)` names sizes. `*b` is any number of dims and `*#b` dims that broadcast; `2*h` and `n+1` are derived sizes.
`int[0:v](n)` holds integers from 0 up to v, `float[0:1](n)` bounded floats, `bool(n)` a mask, and any dtype name fixes
the dtype. `dim` is an axis of the first tensor and `scalar` a Python number. `weight: (d)` names an argument.
"""

import re
from dataclasses import dataclass
from typing import Any, NoReturn

from .case import Case, TensorSpec
from .draw import Draw
from .dtype import DTYPES, INTEGER, int64
from .layout import Shape
from .value import Range

_NAME = r"[A-Za-z_]\w*"
_SIZE = re.compile(rf"(?:(?P<factor>\d+)\s*\*\s*)?(?P<name>{_NAME})(?:\s*\+\s*(?P<plus>\d+))?|(?P<fixed>\d+)")
_DIMS = re.compile(rf"\*(?P<broadcast>#?)(?P<name>{_NAME})")
_BOUND = re.compile(rf"-?(?:inf\b|\d+\.?\d*(?:e-?\d+)?)|{_NAME}")
_DEFAULT_NAMES = ("input", "other")


class SignatureError(ValueError):
    """A signature that cannot be read. The message points at the place."""


@dataclass(frozen=True)
class Size:
    """`factor * name + plus`; with `many`, the dims called `name`."""

    name: str
    factor: int = 1
    plus: int = 0
    many: bool = False
    broadcast: bool = False


@dataclass(frozen=True)
class Parameter:
    """`kind` is "dim", "scalar", or for a tensor "", "float", "int" or a dtype's name."""

    name: str
    kind: str
    sizes: tuple[Size, ...] = ()
    bounds: tuple[float | str, float | str] | None = None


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
        if kind == "dim" and not any(parameter.kind not in ("dim", "scalar") for parameter in earlier):
            self.fail("dim needs a tensor before it", word and word.start())
        if kind in ("dim", "scalar"):
            return Parameter(name, kind)
        if word and kind not in ("int", "float", *DTYPES):
            self.fail(f"unknown type {kind!r}; use int, float, a dtype's name, dim or scalar", word.start())
        bounds = self.bounds() if self.take(r"\[") else None
        self.need(r"\(", "'(' to open a shape")
        sizes = []
        while not self.take(r"\)"):
            sizes.append(self.size())
            self.need(r",|(?=\))", "',' or ')'")
        return Parameter(name, kind, tuple(sizes), bounds)

    def bounds(self) -> tuple[float | str, float | str]:
        low = self.need(_BOUND, "a lower bound")
        self.need(":", "':' between the bounds")
        high = self.need(_BOUND, "an upper bound")
        self.need(r"\]", "']'")
        first, last = (text if text.isidentifier() and text != "inf" else float(text) for text in (low[0], high[0]))
        if isinstance(first, float) and isinstance(last, float) and first >= last:
            self.fail("the lower bound must be below the upper", low.start())
        for bound, match in ((first, low), (last, high)):
            if isinstance(bound, str):
                self.declare(bound, False, match.start())
        return first, last

    def size(self) -> Size:
        if match := self.take(_DIMS):
            self.declare(match["name"], True, match.start())
            return Size(match["name"], many=True, broadcast=bool(match["broadcast"]))
        match = self.need(_SIZE, "a size such as n, 3, 2*h or *b")
        if match["fixed"]:
            return Size("", 0, int(match["fixed"]))
        self.declare(match["name"], False, match.start())
        return Size(match["name"], int(match["factor"] or 1), int(match["plus"] or 0))

    def declare(self, name: str, many: bool, at: int) -> None:
        if self.many.setdefault(name, many) != many:
            self.fail(f"{name!r} is used both as one size and as *{name}", at)


class Signature:
    """A parsed signature; calling it draws a case. `sizes` gives a named size its (lowest, highest) value."""

    def __init__(self, text: str, sizes: dict[str, tuple[int, int]] | None = None) -> None:
        self.text, self.parameters = text, _Parser(text).parameters()
        # A size that bounds values cannot be 0, or there would be no value to draw.
        bounding = {b: (1, 1 << 30) for p in self.parameters for b in p.bounds or () if isinstance(b, str)}
        self.limits = bounding | (sizes or {})

    def __call__(self, draw: Draw) -> Case:
        sizes: dict[str, Any] = {"": 0}
        every = [size for parameter in self.parameters for size in parameter.sizes[::-1]]
        for name in [size.name for size in every if not size.many] + list(self.limits):
            if name not in sizes:
                sizes[name] = draw.size(*self.limits.get(name, ()))
        for size in every:
            if size.name not in sizes:
                sizes[size.name] = draw.shape(0, 5 if all(other.many for other in every) else 3)
        arguments: dict[str, Any] = {}
        for parameter in self.parameters:
            if parameter.kind == "dim":
                arguments[parameter.name] = draw.dim(next(a for a in arguments.values() if type(a) is TensorSpec).ndim)
            else:
                arguments[parameter.name] = (
                    draw.scalar() if parameter.kind == "scalar" else _tensor(draw, parameter, sizes)
                )
        return Case(args=arguments)


def _tensor(draw: Draw, parameter: Parameter, sizes: dict[str, Any]) -> TensorSpec:
    shape: Shape = ()
    for size in parameter.sizes:
        if size.many:
            shape += draw.broadcastable(sizes[size.name]) if size.broadcast else sizes[size.name]
        else:
            shape += (size.factor * sizes[size.name] + size.plus,)
    dtype = int64 if parameter.kind == "int" else DTYPES.get(parameter.kind, draw.dtype)
    if parameter.bounds is None:
        return draw.tensor(shape, dtype)
    low, high = (sizes[bound] if isinstance(bound, str) else bound for bound in parameter.bounds)
    return draw.tensor(shape, dtype, within=Range(low, high - 1 if dtype.kind == INTEGER else high))
