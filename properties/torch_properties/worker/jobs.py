"""What the worker is asked to do: run a batch of seeded cases, one given case, or a script."""

import math
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from torch_strategies.case import Case
from torch_strategies.choices import Record, SeededSource, VariedSource
from torch_strategies.codec import encode
from torch_strategies.dtype import DType, float32, float64
from torch_strategies.entry import Op
from torch_strategies.style import GRAIN
from torch_strategies.traits import coverage, largest

from ..compare.tally import Tally
from ..laws._failure import Absorbed, Failed, Failure, Skipped
from ..laws._law import Target
from ..laws._trial import Trial
from . import inside

ATTEMPTS = 12


class Known(Protocol):
    """The known bugs that are active for one test."""

    def recognise(self, case: Case, failure: Failure) -> tuple[list[str], Any]: ...

    def would_kill(self, case: Case) -> str | None: ...


class Drawn(NamedTuple):
    case: Case
    record: Record
    ordinary: bool = False


def draw_case(target: Target, seed: int, position: int, like: Sequence[int] = ()) -> Drawn | None:
    """The case at `position` of a test's sequence. The first ones are the ordinary case of each dtype.

    With `like`, it is a variation on the case at one of those positions.
    """
    ordinary = position < len(target.dtypes)
    rota = target.dtypes if ordinary else _rota(target.dtypes)
    model = draw_case(target, seed, like[position % len(like)]) if like else None
    dtype = (model and model.case.dtype) or rota[position % len(rota)]
    for attempt in range(ATTEMPTS):
        start = (seed << 40) + (position << 4) + attempt
        source = VariedSource(start, model.record) if model else SeededSource(start)
        if case := target.draw(source, dtype, ordinary):
            return Drawn(case, source.record, ordinary)
    return None


def _rota(dtypes: list[DType]) -> list[DType]:
    # Floating-point kernels have the most code, and float32 and float64 the most of that.
    return [*dtypes, *(d for d in dtypes if d.kind == 2), *(d for d in (float32, float64) if d in dtypes)]


@dataclass
class Outcome:
    """`failures` pairs a position with its failure. `reached` is the first position that was not run.

    `clear` has the positions of the freely drawn cases that were informative and met no known bug.
    """

    tally: Tally = field(default_factory=Tally)
    failures: list[tuple[int, Failure]] = field(default_factory=list)
    reached: int = 0
    seconds: float = 0.0
    clear: list[int] = field(default_factory=list)


def try_case(
    target: Target, case: Case, known: Known | None, tally: Tally, ordinary: bool = False, watch: Any = None
) -> Failure | None:
    tally.cases += 1
    if known and (bug := known.would_kill(case)):
        tally.known[bug] += 1
        tally.absorbed += 1
        return None
    trial = Trial(target, case, known.recognise if known else None, ordinary, watch)
    torch = trial.value("torch")
    try:
        trial.start()
        target.law.check(trial)
    except Skipped as skip:
        trial.remarks.append(str(skip))
    except Absorbed:
        pass
    except Failed as failed:
        trial.comparisons += 1
        return failed.failure
    except Exception as error:
        error.add_note(f"in {target.id}, on {str(encode(case))[:2000]}")
        raise
    finally:
        trial.program.close()
        if largest(case) > GRAIN:
            torch.set_num_threads(1)
        tally.comparisons += trial.comparisons
        tally.informative += bool(trial.comparisons or trial.known)
        tally.absorbed += bool(trial.known)
        tally.known.update(trial.known)
        tally.ratios.update(str(max(math.ceil(math.log2(ratio)), -12)) for ratio in trial.ratios)
    if not (trial.comparisons or trial.known):
        tally.skips[trial.remarks[-1] if trial.remarks else UNINFORMATIVE] += 1
    return None


UNINFORMATIVE = "only NaN, empty tensors or bounds wider than the value were compared"


def least_cases(target: Target) -> int:
    """What is run however short the time: the ordinary case of each dtype, and a few more."""
    return len(target.dtypes) + max(4, int(12 / target.law.cost))


def run_batch(
    target: Target,
    seed: int,
    start: int,
    stop: int,
    known: Known | None,
    seconds: float,
    clock: Callable[[], float],
    like: Sequence[int] = (),
) -> Outcome:
    """Run positions `start` to `stop`, or until a failure or until `seconds` have passed."""
    tally, started = Tally(), clock()
    outcome = Outcome(tally, reached=start)
    for position in range(start, stop):
        if position >= least_cases(target) and clock() - started > seconds:
            break
        inside.begin(position, target.seconds)
        outcome.reached = position + 1
        if drawn := draw_case(target, seed, position, like):
            tally.traits.update(coverage(drawn.case))
            before = tally.informative, tally.absorbed
            if failure := try_case(target, drawn.case, known, tally, drawn.ordinary):
                outcome.failures.append((position, failure))
                break
            if known and not (like or drawn.ordinary) and (tally.informative - 1, tally.absorbed) == before:
                outcome.clear.append(position)
    outcome.seconds = clock() - started
    return outcome


def run_case(
    target: Target, case: Case, known: Known | None, ordinary: bool, explain: bool, seconds: float
) -> Failure | None:
    """One case's failure. To `explain` it is to keep its script, also if the worker dies."""
    inside.begin(0, seconds)
    return try_case(target, case, known, Tally(), ordinary, inside.note if explain else None)


def run_script(script: str, op: Op, seconds: float) -> str | None:
    """The last line of the error that a script ends with, or None if it ends well."""
    inside.begin(0, seconds)
    try:
        exec(compile(script, "repro.py", "exec"), {"__name__": "__main__", **op.objects})
    except SystemExit as stop:
        return f"exit status {stop.code}" if stop.code else None
    except Exception as error:
        return "".join(traceback.format_exception_only(error)).strip()
    return None


def litter(byte: int) -> None:
    """Leave `byte` in freed memory of many sizes, where a kernel that reads what it has not written will find it."""
    import torch

    blocks = [torch.full((2 ** (index % 16),), byte, dtype=torch.uint8) for index in range(256)]
    blocks.clear()


def describe_build() -> dict[str, Any]:
    """The torch under test, and the accelerator that it has."""
    import platform

    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        "accelerator": accelerator and accelerator.type,
    }


def device_problem(device: str) -> str | None:
    """Why no tensor can be made on `device`, if none can."""
    import torch

    try:
        torch.zeros(1).to(device).cpu()
    except Exception as error:
        return str(error).splitlines()[0]
    return None
