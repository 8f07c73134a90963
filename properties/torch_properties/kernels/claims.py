"""What a user's function claims to do, found by trying it on ordinary inputs in the worker."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import torch

from torch_strategies.capability import Capabilities
from torch_strategies.case import Case
from torch_strategies.choices import SeededSource
from torch_strategies.draw import Draw
from torch_strategies.dtype import DTYPES, DType, float32, float64
from torch_strategies.entry import Op
from torch_strategies.style import ORDINARY
from torch_strategies.torch_private import library_schema

from ..compare.judge import identical
from ..compare.tally import Tally
from ..laws import laws
from ..laws._failure import Failed, Skipped
from ..laws._forms import has_tangent
from ..laws._law import TIME_LIMIT, Law, Target
from ..laws._paths import Backward, with_gradients
from ..laws._trial import Trial
from ..laws._widen import wide_call, widened
from ..worker import inside
from ..worker.jobs import try_case
from .subject import reference_of

LEAST_CASES = 3
Pairs = list[tuple[Draw, Case]]


@dataclass
class Claims:
    """`refused` says why each other dtype does not work, and `mistake` why the check cannot be made at all.

    precision: float32, if float64 inputs are computed in that.
    widens: the function can be its own standard in float64 on the CPU.
    changes_input: it does so without saying it.
    returned: if its reference is not in place although it is, the argument that each part of its result is.
    constants: the arguments that it changes out of autograd's sight, such as a cache.
    """

    dtypes: list[DType] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    mistake: str = ""
    features: set[str] = field(default_factory=lambda: {"tensors"})
    random: bool = False
    precision: DType | None = None
    batches: bool = False
    widens: bool = False
    changes_input: bool = False
    returned: list[str | None] | None = None
    constants: list[str] = field(default_factory=list)


def with_constants(case: Case, names: Sequence[str]) -> Case:
    return case.map_tensors(lambda name, spec: replace(spec, constant=True) if name in names else spec)


def _call(trial: Trial) -> str:
    return trial.run("result", trial.call(), "the call")


def _uses_randomness(trial: Trial) -> bool:
    # The generator's state tells, where differing results would not: those may be uninitialised memory.
    states = (
        "torch.get_rng_state()"
        if trial.device == "cpu"
        else f"torch.get_device_module({trial.device!r}).get_rng_state()"
    )
    before = trial.value(states)
    _call(trial)
    return not before.equal(trial.value(states))


def _unreadable(trial: Trial) -> str:
    """What in the result cannot be compared."""
    for leaf in trial.leaves(_call(trial)):
        if leaf.is_tensor and str(leaf.value.dtype).removeprefix("torch.") not in DTYPES:
            return f"a {leaf.value.dtype} tensor"
        if not leaf.is_tensor and type(leaf.value) not in (bool, int, float, complex):
            return f"a {type(leaf.value).__name__}"
    return ""


def _changes_input(trial: Trial) -> bool:
    _call(trial)
    specs = trial.case.tensors.items()
    return any(not identical(trial.leaves(name)[0].array, spec.array).all() for name, spec in specs)


def _returned(trial: Trial) -> list[str | None]:
    parts, mutated = trial.leaves(_call(trial)), trial.op.mutated(trial.case)
    changed = {id(leaf.value): name for name, leaf in zip(mutated, parts[-len(mutated) :], strict=True)}
    return [changed.get(id(leaf.value)) for leaf in parts[: -len(mutated)]]


def _untracked(trial: Trial) -> list[str]:
    """The changed arguments whose last step, as autograd sees it, is still the copy that was made for the call."""
    mutated = trial.op.mutated(trial.case)
    steps = [leaf.value.grad_fn for leaf in trial.leaves(_call(trial))[-len(mutated) :]]
    return [name for name, step in zip(mutated, steps, strict=True) if step and step.name().startswith("Clone")]


def _widens(trial: Trial) -> bool:
    return bool(trial.run("wide", wide_call(trial)[0], ""))


class _Calls(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen.append(func)
        return func(*args, **kwargs or {})


def _calls_custom_op(trial: Trial) -> bool:
    """Only a `torch.library` op has a fake rule of the user's. A fake tensor's null pointer would crash C code."""
    with _Calls() as calls:
        _call(trial)
    names = [str(schema.name) for schema in map(library_schema, calls.seen) if schema]
    raw = any(getattr(func, "__name__", "") == "data_ptr" for func in calls.seen)
    return not raw and any(not name.startswith(("aten::", "prims::")) for name in names)


def _has_backward(trial: Trial) -> bool:
    """A `torch.library` op with no formula has a backward that only raises."""
    backward = Backward.of(trial, _call(trial))
    error = backward.incoming and trial.probe("grads", backward.source("result"))
    return bool(backward.incoming) and not (
        isinstance(error, NotImplementedError) or "no autograd formula was registered" in str(error)
    )


def _twice_differentiable(trial: Trial) -> bool:
    """once_differentiable objects only when the incoming gradient needs a gradient itself."""
    backward = Backward.of(trial, _call(trial))
    incoming = [f"{name}.requires_grad_()" for name in backward.bind()]
    trial.run(
        "grads",
        backward.source("result", incoming=incoming).replace("materialize", "create_graph=True, materialize"),
        "",
    )
    return bool(trial.run("second", "sum(x.abs().sum() for x in grads).backward()", ""))


def _rounds_to_float32(trial: Trial) -> bool:
    """Over steps this short a function in float64 is a straight line. Past a cast to float32 it is a staircase."""
    names = [name for name, spec in trial.case.tensors.items() if spec.dtype is float64]
    outputs = [
        trial.leaves(trial.run("result", trial.call({n: f"({n} + {step * 3e-7} * {n}.sin())" for n in names}), ""))
        for step in range(8)
    ]
    for parts in zip(*outputs, strict=True):
        if parts[0].dtype is float64 and len({part.shape for part in parts}) == 1:
            line = np.stack([part.array for part in parts])
            bent = np.abs(np.diff(line, 2, axis=0)) > 1e-10 * np.abs(line).max(initial=0)
            if (bent.sum(0) > 1).any():
                return True
    return False


class _Prober:
    def __init__(self, op: Op, variants: Sequence[Mapping[str, Any]], device: str) -> None:
        self.op, self.variants, self.device = replace(op, twin=None), [{}, *variants], device
        self.reference = reference_of(op)

    def cases(self, dtype: DType) -> Pairs:
        seeds, pairs = range(max(LEAST_CASES, len(self.variants))), []
        for seed, variant in zip(seeds, itertools.cycle(self.variants), strict=False):
            draw = Draw(SeededSource(seed), dtype, ORDINARY, [dtype])
            case = reduce(lambda case, option: case.with_argument(*option), variant.items(), self.op.draw(draw))
            pairs.append((draw, case))
        return pairs

    def ask(self, question: Callable[[Trial], Any], case: Case, op: Op | None = None) -> Any:
        """The answer, or the exception that stood in its way."""
        inside.begin(0, TIME_LIMIT)
        trial = Trial(Target(op or self.op, Law("claims", question), Capabilities((), frozenset()), self.device), case)
        try:
            trial.start()
            return question(trial)
        except (Failed, Skipped) as error:
            return error

    def ever(self, question: Callable[[Trial], Any], pairs: Pairs, op: Op | None = None) -> Any:
        """The first true answer."""
        answers = (self.ask(question, case, op) for _, case in pairs)
        return next((answer for answer in answers if answer and not isinstance(answer, Exception)), False)

    def treats_samples_apart(self, pairs: Pairs, precision: DType | None) -> bool:
        """Whether the reference, or else the function, is seen to. A loss over the batch does not."""
        op, law, tally = replace(self.reference or self.op, precision=precision), laws()["batch"], Tally()
        target = Target(op, law, Capabilities((), frozenset()), self.device)
        cases = [case for draw, drawn in pairs if (case := law.prepare(draw, target, drawn))]
        return not any(try_case(target, case, None, tally) for case in cases) and tally.informative > 0


def _with_gradients(pairs: Pairs) -> Pairs:
    return [(draw, case) for draw, drawn in pairs if (case := with_gradients(draw, drawn))]


def _about_reference(claims: Claims, probe: _Prober, reference: Op, pairs: Pairs) -> None:
    # Widened rather than drawn, because a strategy may give no float64.
    wide = [
        (Draw(SeededSource(0), float64, ORDINARY), replace(case.map_tensors(lambda _, s: widened(s)), dtype=float64))
        for _, case in pairs
    ]
    # Without mutates its arguments are not copied, so that a change to them shows.
    answers = [probe.ask(_changes_input, case, replace(reference, mutates=())) for _, case in (*pairs, *wide)]
    if all(isinstance(answer, Exception) for answer in answers):
        claims.mistake = f"the reference works on no ordinary input: {answers[0]}"
    elif found := probe.ever(_unreadable, wide, reference):
        claims.mistake = f"the reference returns {found}, which cannot be compared"
    if probe.op.mutates and True not in answers:
        answer = probe.ask(_returned, pairs[0][1])
        claims.returned = None if isinstance(answer, Exception) else answer
    if "backward" in claims.features and probe.ever(_has_backward, _with_gradients(wide), reference):
        claims.features.add("reference backward")


def find_claims(
    op: Op,
    variants: Sequence[Mapping[str, Any]],
    dtypes: Sequence[DType],
    wanted: Sequence[str],
    device: str,
    on_cpu: bool,
) -> Claims:
    """`wanted` are the properties, and `on_cpu` says that the function may be given CPU tensors."""
    claims, probe = Claims(), _Prober(op, variants, device)
    for dtype in dtypes:
        answers = [probe.ask(_uses_randomness, case) for _, case in probe.cases(dtype)]
        if all(isinstance(answer, Exception) for answer in answers):
            claims.refused[dtype.name] = str(answers[0])
        else:
            claims.dtypes.append(dtype)
            claims.random |= True in answers
    if not claims.dtypes:
        return claims
    pairs = probe.cases(min(claims.dtypes, key=lambda dtype: (dtype is not float32, dtype is not float64)))
    if found := probe.ever(_unreadable, pairs):
        claims.mistake = f"{op.name} returns {found}, which cannot be compared; convert it in a lambda"
        return claims
    claims.changes_input = probe.ever(_changes_input, pairs)
    if op.mutates:
        claims.constants = probe.ever(_untracked, _with_gradients(pairs)) or []
        pairs = [(draw, with_constants(case, claims.constants)) for draw, case in pairs]
    differentiable = _with_gradients(pairs)
    if probe.ever(_has_backward, differentiable):
        claims.features.add("backward")
        if {"forward_ad", "second_order"} & set(wanted):
            higher = {"forward_ad": has_tangent, "second_order": _twice_differentiable}
            claims.features |= {name for name, question in higher.items() if probe.ever(question, differentiable)}
    if "fake" in wanted and probe.ever(_calls_custom_op, pairs[:1]):
        claims.features.add("fake")
    if float64 in claims.dtypes and not claims.random and probe.ever(_rounds_to_float32, probe.cases(float64)):
        claims.precision = float32
    claims.widens = on_cpu and float64 in claims.dtypes and probe.ever(_widens, pairs)
    if probe.reference and not claims.random:
        _about_reference(claims, probe, probe.reference, pairs)
    claims.batches = "batch" in wanted and not claims.random and probe.treats_samples_apart(pairs, claims.precision)
    return claims
