"""Where a generator's choices come from: Hypothesis, a seed, or a record of earlier choices."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import Protocol, TypeVar

T = TypeVar("T")
Record = dict[str, list[int]]
VARIED_SHARE = 0.08


class Source(Protocol):
    def pick(self, table: Sequence[T], stream: str) -> T:
        """One entry of `table`, which lists the simplest first and repeats an entry to weight it.

        Each stream is recorded apart, so that dropping a dim does not shift the choices of values or options.
        """


class SeededSource:
    """Uniform choices from a seed, recorded so that they can be shrunk."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed).random
        self.record: Record = defaultdict(list)

    def pick(self, table: Sequence[T], stream: str) -> T:
        index = int(self._random() * len(table))
        self.record[stream].append(index)
        return table[index]


class VariedSource(SeededSource):
    """Mostly the choices of an earlier record, with new values."""

    def __init__(self, seed: int, like: Record) -> None:
        super().__init__(seed)
        self._like = like

    def pick(self, table: Sequence[T], stream: str) -> T:
        earlier, made = self._like.get(stream, ()), self.record[stream]
        if stream == "seed" or len(made) >= len(earlier) or self._random() < VARIED_SHARE:
            return super().pick(table, stream)
        made.append(earlier[len(made)] % len(table))
        return table[made[-1]]


class ReplaySource:
    """Choices from a record. Whatever the record lacks is the simplest choice, so any record makes a valid case."""

    def __init__(self, record: Record) -> None:
        self._given = record
        self.record: Record = defaultdict(list)

    def pick(self, table: Sequence[T], stream: str) -> T:
        given, made = self._given.get(stream, ()), self.record[stream]
        index = min(given[len(made)], len(table) - 1) if len(made) < len(given) else 0
        made.append(index)
        return table[index]


def weighted(*entries: tuple[T, int]) -> tuple[T, ...]:
    """A table for `Source.pick` from (entry, weight) pairs."""
    return tuple(entry for entry, weight in entries for _ in range(weight))
