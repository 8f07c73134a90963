"""Shrinking the record of a case's choices. Every record gives a valid case, so no constraint is restated here."""

from collections.abc import Iterator

from torch_strategies.case import Case
from torch_strategies.choices import Record, ReplaySource
from torch_strategies.codec import encode

from ..laws._law import Target
from .bench import SameFailure

# Other seeds to try when smaller sizes lose the values that mattered.
RESEEDS = 2
# For a case that was not drawn in the test's style: any record that gives a smaller failing case improves on this.
NO_RECORD = {"unknown": [10**6]}
_SIZES = ("regime", "rank", "size")


def _simpler(record: Record, stream: str) -> Iterator[list[int]]:
    choices = record[stream]
    if any(choices):
        yield []
    for place, choice in enumerate(choices):
        steps = (
            (0, choice // 4, choice // 2, choice * 3 // 4, choice - 1)
            if stream in (*_SIZES, "integer")
            else (0, choice // 2)
        )
        for smaller in dict.fromkeys(steps):
            if 0 <= smaller < choice:
                yield [*choices[:place], smaller, *choices[place + 1 :]]
        if stream == "size" and choice:
            yield choices[:place] + choices[place + 1 :]


def weight(case: Case) -> int:
    return sum(max(spec.numel, 1) for spec in case.tensors.values())


def shrink(target: Target, case: Case, record: Record, fails: SameFailure) -> Case:
    assert case.dtype is not None
    dtype, tried = case.dtype, set[str]()

    def improves(candidate: Record) -> bool:
        nonlocal case, record
        source = ReplaySource(candidate)
        smaller = target.draw(source, dtype)
        if smaller is None or weight(smaller) > weight(case) or _cost(source.record) >= _cost(record):
            return False
        key = repr(dict(source.record)) if weight(smaller) > 64 else repr(encode(smaller))
        unchanged = weight(smaller) <= 64 and key == repr(encode(case))
        if not unchanged and (key in tried or not fails(smaller)):
            tried.add(key)
            return False
        case, record = smaller, source.record
        return True

    def step(stream: str) -> bool:
        for choices in _simpler(record, stream):
            for shift in range(RESEEDS + 1 if stream in _SIZES else 1):
                seeds = [seed + 11 * shift for seed in record.get("seed", [])]
                if fails.spent or improves({**record, stream: choices, "seed": seeds}):
                    return not fails.spent
        return False

    def one_size_left() -> bool:
        # Where sizes are equal, or limit each other, no single choice frees one dim from the rest.
        tries = ([0] * place + [choice] for place in range(4) for choice in range(8, 50, 7))
        return any(improves({**record, "regime": [], "size": sizes}) for sizes in tries)

    for lap in range(2):
        if lap and weight(case) > len(case.tensors):
            one_size_left()
        for stream in sorted(set(record) - {"seed"}, key=lambda name: (name not in _SIZES, name)):
            while stream in record and step(stream):
                pass
    return case


def _cost(record: Record) -> tuple[int, int]:
    choices = [choice for stream, made in record.items() if stream != "seed" for choice in made]
    return sum(choices), len(choices)
