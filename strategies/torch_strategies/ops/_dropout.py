"""What the dropout functions and modules share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..accuracy import ELEMENTWISE
from ..case import Case, TensorSpec
from ..draw import Draw
from ..dtype import FLOATS
from ._factory import promised, rarely_more

CHANCES = (0.5, 0.2, 0.9, 0.0, 1.0, 0.01)
# The value that SELU saturates at, negated: the product of its two constants.
_SATURATION = 1.0507009873554805 * 1.6732632423543772


class Kind(NamedTuple):
    """`ranks` are the documented ranks of the input, each with its number of leading dims that are dropped apart."""

    ranks: dict[int, int]
    alpha: bool = False

    def input(self, draw: Draw) -> TensorSpec:
        return draw.tensor(draw.shape(min(self.ranks), max(self.ranks)))


_ELEMENTS, _CHANNELS = {rank: rank for rank in range(6)}, dict.fromkeys(range(2, 6), 2)
PLAIN, ALPHA = Kind(_ELEMENTS), Kind(_ELEMENTS, alpha=True)
FEATURE, FEATURE_ALPHA = Kind(_CHANNELS), Kind(_CHANNELS, alpha=True)
ONE_D, TWO_D, THREE_D = Kind({2: 1, 3: 2}), Kind({3: 2, 4: 2}), Kind({4: 1, 5: 2})


def _affine(kind: Kind, p: float) -> tuple[float, float, float]:
    """The scale and shift of a kept element, and the value of a dropped one."""
    if p == 1:
        return 0, 0, 0
    if not kind.alpha:
        return 1 / (1 - p), 0, 0
    # These keep the mean at 0 and the variance at 1.
    scale = 1 / math.sqrt((1 - p) * (1 + p * _SATURATION**2))
    return scale, scale * _SATURATION * p, scale * _SATURATION * (p - 1)


def dropout_facts(kind: Kind, chance: Callable[[Case], float], result: str = "r") -> dict[str, Any]:
    """`chance` gives the probability that applies, which is 0 outside training."""

    def about(claim: Callable[[float], str]) -> Callable[[Case], str]:
        """`claim` is over the masks `kept` and `dropped`, with a row for each group that is dropped together."""

        def promise(case: Case) -> str:
            x, p = case.tensors["input"], chance(case)
            scale, shift, fill = _affine(kind, p)
            top, rtol = x.dtype.max, 4 * x.dtype.eps * (p > 0)
            apart = kind.ranks.get(x.ndim, 2)
            rows = math.prod(x.shape[:apart]), math.prod(x.shape[apart:])

            def near(value: str) -> str:
                sides = ", ".join(f"({side}).clamp(-{top}, {top})" for side in (f"{result}.double()", value))
                atol = rtol * 4 * kind.alpha + x.dtype.tiny * (p > 0)
                return f"torch.isclose({sides}, {rtol}, {atol}, equal_nan=True).reshape({rows})"

            kept, dropped = f"{{input}}.double() * {scale} + {shift}", f"torch.full_like({result}, {fill}).double()"
            return f"(lambda kept, dropped: {claim(p)})({near(kept)}, {near(dropped)})"

        return promise

    def rate(p: float) -> str:
        if p in (0, 1):
            return "dropped.all()" if p else "kept.all()"
        only_dropped, only_kept = "dropped.all(1) & ~kept.all(1)", "kept.all(1) & ~dropped.all(1)"
        return f"{rarely_more(only_dropped, p)} and {rarely_more(only_kept, 1 - p)}"

    return {
        "dtypes": FLOATS,
        "accuracy": ELEMENTWISE.but(floor=kind.alpha),
        "random": lambda case: 0 < chance(case) < 1,
        # Where nothing is dropped, the input itself comes back.
        "aliasing": True,
        **promised(
            shape=f"{result}.shape == {{input}}.shape and {result}.dtype == {{input}}.dtype",
            kept_or_dropped=about(lambda p: "(kept.all(1) | dropped.all(1)).all()"),
            rate=about(rate),
        ),
    }
