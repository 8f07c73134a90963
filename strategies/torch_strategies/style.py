"""How adventurous generated cases are: the weights of sizes, values, layouts and options."""

from dataclasses import dataclass, replace

from .choices import weighted

Sizes = tuple[int, ...]
_SHORT = weighted((1, 8), (2, 14), (3, 14), (4, 9), (5, 5), (0, 1))
_AROUND_BLOCKS = tuple(block + step for block in (8, 16, 32, 64, 128, 256) for step in (-1, 0, 1))
_MEDIUM = (*_SHORT, *sorted((*_AROUND_BLOCKS * 2, *_AROUND_BLOCKS[:12], 6, 10, 12, 20, 24, 48, 100)))
_LONG = (1, 2, 3, 2, 3, 300, 513, 1000, 1025, 2049)
# torch splits work among threads from 32,768 elements on.
GRAIN = 32_768
_PAST_GRAIN = (1, 2, 3, 2, 190, 260, GRAIN + 1, GRAIN + 1, 40_000, 65_537)


@dataclass(frozen=True)
class Regime:
    """The sizes of one case: a table for each dim, and a limit on their product. `equal` repeats the first size."""

    sizes: Sizes
    volume: int
    equal: bool = False


SHORT, EQUAL = Regime(_SHORT, 600), Regime((1, 2, 2, 3, 3, 4), 1100, equal=True)
MEDIUM, LONG, THREADED = Regime(_MEDIUM, 2400), Regime(_LONG, 6500), Regime(_PAST_GRAIN, 70_000)
LARGE = Regime((1, 2, 3, 33, 129, 500, 1025, 4097, 100_003), 300_000)

_REGIMES = weighted((SHORT, 44), (EQUAL, 10), (MEDIUM, 41), (LONG, 4), (THREADED, 1))
_RANKS = weighted((0, 1), (1, 5), (2, 6), (3, 4), (4, 2), (5, 1))
_CALM = weighted(("normal", 12), ("positive", 2), ("ties", 3), ("constant", 1), ("zeros", 2))
_WILD = (
    *weighted(("normal", 4), ("ties", 1), ("zeros", 1), ("scaled", 3), ("offset", 2), ("overflow", 1), ("wide", 3)),
    *weighted(("masked", 1), ("nonfinite", 2), ("sprinkled", 4), ("special", 2)),
)


@dataclass(frozen=True)
class Style:
    """Each case picks one regime, one palette of value distributions and one share of odd layouts. `deep` asks for costlier checks."""

    regimes: tuple[Regime, ...] = _REGIMES
    palettes: tuple[tuple[str, ...], ...] = (_CALM, _WILD)
    odd_layouts: tuple[float, ...] = (0, 0, 0.4, 0.8)
    ranks: Sizes = _RANKS
    calm_palettes: tuple[tuple[str, ...], ...] = (_CALM,)
    ordinary: bool = False
    deep: bool = False

    @property
    def calm(self) -> "Style":
        """Only moderate values, as derivatives need."""
        return replace(self, palettes=self.calm_palettes)

    @property
    def threaded(self) -> "Style":
        """More cases past the threading grain, for the properties that see what a split among threads does."""
        return replace(self, regimes=(*self.regimes, THREADED, THREADED)) if THREADED in self.regimes else self

    @property
    def small(self) -> "Style":
        return replace(self, regimes=weighted((SHORT, 6), (EQUAL, 2), (replace(MEDIUM, volume=300), 2)))


DEFAULT = Style()
NIGHTLY = Style(
    regimes=weighted((SHORT, 80), (EQUAL, 20), (MEDIUM, 82), (LONG, 12), (THREADED, 5), (LARGE, 1)), deep=True
)
ORDINARY = Style((Regime((2, 3, 4), 600),), (("normal",),), (0,), (2,), ordinary=True)
