"""What a user's function claims to do, found by trying it on ordinary inputs in the worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from torch_strategies.capability import Capabilities
from torch_strategies.case import Case
from torch_strategies.choices import SeededSource
from torch_strategies.draw import Draw
from torch_strategies.dtype import DType, float32, float64
from torch_strategies.entry import Op
from torch_strategies.style import ORDINARY

from ..compare.tally import Tally
from ..laws import laws
from ..laws._failure import Failed, Skipped
from ..laws._forms import has_tangent
from ..laws._law import TIME_LIMIT, Law, Target
from ..laws._paths import Backward, with_gradients
from ..laws._trial import Trial
from ..worker import inside
from ..worker.jobs import try_case

SEEDS = range(3)


@dataclass
class Claims:
    """`refused` says why each other dtype does not work. `precision` is float32 if float64 inputs are computed in that."""

    dtypes: list[DType] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    features: set[str] = field(default_factory=lambda: {"tensors"})
    random: bool = False
    precision: DType | None = None
    batches: bool = False


def _cases(op: Op, dtype: DType) -> list[tuple[Draw, Case]]:
    draws = [Draw(SeededSource(seed), dtype, ORDINARY, [dtype]) for seed in SEEDS]
    return [(draw, op.draw(draw)) for draw in draws]


def _ask(op: Op, case: Case, device: str, question: Callable[[Trial], Any]) -> Any:
    """The answer, or the exception that stood in its way."""
    inside.begin(0, TIME_LIMIT)
    trial = Trial(Target(op, Law("claims", question), Capabilities((), frozenset()), device), case)
    try:
        trial.start()
        return question(trial)
    except (Failed, Skipped) as error:
        return error


def _uses_randomness(trial: Trial) -> bool:
    # The generator's state tells, where differing results would not: those may be uninitialised memory.
    states = (
        "torch.get_rng_state()"
        if trial.device == "cpu"
        else f"torch.get_device_module({trial.device!r}).get_rng_state()"
    )
    before = trial.value(states)
    trial.run("result", trial.call(), "the call")
    return not before.equal(trial.value(states))


def _has_backward(trial: Trial) -> bool:
    return bool(Backward.of(trial, trial.run("result", trial.call(), "the call")).incoming)


def _twice_differentiable(trial: Trial) -> bool:
    """once_differentiable objects only when the incoming gradient needs a gradient itself."""
    backward = Backward.of(trial, trial.run("result", trial.call(), "the call"))
    incoming = [f"{name}.requires_grad_()" for name in backward.bind()]
    trial.run(
        "grads",
        backward.source("result", incoming=incoming).replace("materialize", "create_graph=True, materialize"),
        "",
    )
    return bool(trial.run("second", "sum(x.abs().sum() for x in grads).backward()", ""))


def _rounds_to_float32(op: Op) -> Callable[[Trial], bool]:
    def question(trial: Trial) -> bool:
        """In float64, inputs that differ by 1e-10 give results that differ. Past a cast to float32 they seldom do."""
        for name in (
            name for name, spec in trial.case.tensors.items() if spec.dtype is float64 and name in trial.case.arguments
        ):
            outputs = [
                trial.leaves(trial.run("result", trial.call({name: f"({name} + {step} * {name}.sin())"}, op=op), ""))
                for step in (0, 1e-10, 1e-3)
            ]
            for same, near, far in zip(*outputs, strict=True):
                moves = far.array != same.array
                if moves.any() and np.mean(near.array[moves] == same.array[moves]) > 0.5:
                    return True
        return False

    return question


def _treats_rows_apart(op: Op, pairs: Sequence[tuple[Draw, Case]], claims: Claims, device: str) -> bool:
    """Whether the reference, or else the function, is seen to. A loss over the batch does not."""
    judge = replace(op, name=op.twin.name, template=op.twin.template, twin=None) if op.twin else op
    target, tally = Target(judge, laws()["batch"], Capabilities(tuple(claims.dtypes), frozenset()), device), Tally()
    cases = [case for draw, drawn in pairs if (case := target.law.prepare(draw, target, drawn))]
    return not any(try_case(target, case, None, tally) for case in cases) and tally.informative > 0


def find_claims(op: Op, dtypes: Sequence[DType], device: str) -> Claims:
    claims = Claims()
    for dtype in dtypes:
        answers = [_ask(op, case, device, _uses_randomness) for _, case in _cases(op, dtype)]
        if all(isinstance(answer, Exception) for answer in answers):
            claims.refused[dtype.name] = str(answers[0])
        else:
            claims.dtypes.append(dtype)
            claims.random |= True in answers
    if not claims.dtypes:
        return claims
    pairs = _cases(op, claims.dtypes[0])
    differentiable = [case for pair in pairs if (case := with_gradients(*pair))]
    if any(_ask(op, case, device, _has_backward) is True for case in differentiable):
        claims.features.add("backward")
        if any(_ask(op, case, device, has_tangent) is True for case in differentiable):
            claims.features.add("forward_ad")
        if any(_ask(op, case, device, _twice_differentiable) is True for case in differentiable):
            claims.features.add("second_order")
    if float64 in claims.dtypes and not claims.random:
        sides = [op, *filter(None, [op.twin])]
        if any(
            _ask(op, case, device, _rounds_to_float32(side)) is True
            for side in sides
            for _, case in _cases(op, float64)
        ):
            claims.precision = float32
    claims.batches = op.batch is not None and not claims.random and _treats_rows_apart(op, pairs, claims, device)
    return claims
