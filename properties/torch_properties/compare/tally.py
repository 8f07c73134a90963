"""What a run really compared."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

# A known bug that absorbs this share of a test's cases leaves little of the test.
WIDE_SHARE = 0.25


@dataclass
class Tally:
    """A case is informative if some comparison in it could have failed.

    `ratios` counts comparisons by their worst error over its bound, as a power of two.
    """

    cases: int = 0
    informative: int = 0
    comparisons: int = 0
    absorbed: int = 0
    skips: Counter[str] = field(default_factory=Counter)
    known: Counter[str] = field(default_factory=Counter)
    traits: Counter[str] = field(default_factory=Counter)
    ratios: Counter[str] = field(default_factory=Counter)

    @property
    def wide(self) -> list[str]:
        return [name for name, hits in self.known.items() if hits >= WIDE_SHARE * self.cases]

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            mine = getattr(self, name)
            if isinstance(mine, Counter):
                mine.update(value)
            else:
                setattr(self, name, mine + value)

    def to_json(self) -> dict[str, Any]:
        return {name: dict(value) if isinstance(value, Counter) else value for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Tally":
        values: dict[str, Any] = {
            name: Counter(value) if isinstance(value, dict) else value for name, value in data.items()
        }
        return cls(**values)
