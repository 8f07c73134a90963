"""Derivatives along a line through the inputs, and their test against finite differences.

The inputs move along a drawn direction and the result is weighted into one number, so a derivative of any order, in
either mode, is a derivative of a scalar function of `t`.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.dtype import Array, float32, float64
from torch_strategies.value import Recipe, expand

from ._agree import moved
from ._failure import Failure, Skipped
from ._law import Target
from ._paths import Backward, with_gradients
from ._program import Step
from ._trial import Trial
from ._widen import is_narrow


class Differences(NamedTuple):
    """The step of a finite difference, the error that it is good to, and the precision of the function."""

    step: float
    relative: float
    absolute: float
    eps: float


FINE, COARSE = Differences(1e-6, 1e-5, 1e-7, float64.eps), Differences(2e-3, 1e-2, 1e-4, float32.eps)
JITTERS = 16
# A kink makes a slope uncertain by about 1, and a smooth function by about 1e-6.
ROUGH = 1e-3
_PROJECTIONS: dict[str, Callable[[Array], Array]] = {
    "": lambda array: array,
    "hermitian": lambda array: (array + array.conj().swapaxes(-1, -2)) / 2,
    "lower": np.tril,
    "upper": np.triu,
    "lower real diagonal": lambda array: np.tril(array, -1) + np.tril(np.triu(array.real)),
    "upper real diagonal": lambda array: np.triu(array, 1) + np.tril(np.triu(array.real)),
}


def double_precision_gradients(draw: Draw, target: Target, case: Case) -> Case | None:
    """A law's `prepare` for checks that need every step in float64 or complex128."""
    return None if any(is_narrow(spec.dtype) for spec in case.tensors.values()) else with_gradients(draw, case)


def _differences(trial: Trial) -> Differences:
    """Coarse for a user's kernel that computes in float32."""
    return COARSE if trial.op.precision or trial.case.dtype is float32 else FINE


def _direction(trial: Trial, spec: TensorSpec, seed: int, index: int) -> Array:
    """A random direction, or one in which equal values stay equal and zeros stay zero.

    Along that one a tie is no kink, so every right way of sharing out the gradient gives the same slope.
    """
    if trial.setup.get("grad_ties"):
        values = spec.array.real + 1.7 * spec.array.imag.astype(float)
        step = np.sin(37 * values + seed % 1000) * (spec.array != 0)
    else:
        step = expand(Recipe("normal", seed + 17 * index), spec.shape, spec.dtype)
    return _PROJECTIONS[spec.structure](step)


def bind_directions(trial: Trial) -> dict[str, str]:
    """A direction for each input that needs a gradient."""
    directions = {}
    for index, name in enumerate(trial.setup["grad"]):
        spec = trial.case.tensors[name]
        step = _direction(trial, spec, trial.setup["grad_seed"] + 1700, index)
        directions[name] = trial.bind(f"{name}_step", TensorSpec(spec.shape, spec.dtype, spec.dtype.round(step)))
    return directions


def dot(pairs: Mapping[str, str], trial: Trial) -> str:
    """Source for the real inner product of paired tensors. The second of each pair is a variable."""
    terms = [
        f"({a} * {b}.conj_physical()).sum().double()" if trial.value(b).is_complex() else f"({a} * {b}).sum()"
        for a, b in pairs.items()
    ]
    return " + ".join(terms)


def weighted_result(backward: Backward, result: str, variable: str) -> str:
    """Source that weights `variable`, which is shaped like `result`, by the incoming gradients."""
    parts = backward.trial.leaves(result)
    return dot(
        {variable + parts[i].path: name for i, name in zip(backward.incoming, backward.bind(), strict=True)},
        backward.trial,
    )


def define_line(backward: Backward, result: str, directions: Mapping[str, str]) -> None:
    """Define `f(t)`: the weighted result with the inputs moved by t along their directions."""
    trial = backward.trial
    call = trial.call({name: f"({name}.detach() + t * {step})" for name, step in directions.items()})
    seed = trial.seeding and f"    {trial.seeding}"
    trial.do(f"def f(t):\n{seed}    r = {call}\n    return {weighted_result(backward, result, 'r')}", "f")


def jitter_range(trial: Trial, expression: str) -> float:
    """How far `expression` varies among points right beside the case. It is large at a kink, and NaN at an edge."""
    steps, places = trial.program.needed_for(expression), itertools.count()

    def change(seed: int, step: Step) -> TensorSpec:
        spec = step.spec
        assert spec is not None
        if step.writes[0] not in trial.setup["grad"]:
            return spec
        jitter = _direction(trial, spec, seed, next(places))
        spec = spec.laid_out(spec.layout._replace(expanded=None))
        return moved(spec, spec.array + _differences(trial).step * jitter)

    # Inputs that share memory are one input, unless each is given its own.
    steps = [_unshared(trial, step) for step in steps]
    try:
        return float(
            np.ptp([float(trial.program.rerun(steps, expression, partial(change, seed))) for seed in range(JITTERS)])
        )
    except Exception:
        return math.nan


def _unshared(trial: Trial, step: Step) -> Step:
    spec = trial.case.tensors.get(step.writes[0]) if len(step.writes) == 1 else None
    if spec is None or not spec.layout.shares:
        return step
    return Step(step.writes, "", spec, trial.device, step.writes[0] in trial.setup["grad"])


def settle(trial: Trial, got: str, expected: str, check: str, doubt: Callable[[], float]) -> None:
    """Two scalar derivatives must agree. `doubt` is asked for more room only if they do not agree at once."""
    ours, theirs = float(trial.value(got)), float(trial.value(expected))
    if not math.isfinite(theirs):
        raise Skipped("the function is not finite around the case")
    accuracy = _differences(trial)
    allowed = accuracy.relative * abs(theirs) + accuracy.absolute
    if not abs(ours - theirs) <= allowed:
        allowed += doubt()
    if not abs(ours - theirs) <= allowed:
        allowed += 2 * jitter_range(trial, got)
    vague = not allowed < 0.1 * abs(theirs) + max(1e-4, 10 * accuracy.absolute)
    if vague and not 10 * allowed < abs(ours - theirs) < math.inf:
        raise Skipped("a kink, a pole or the edge of the domain")
    if abs(ours - theirs) <= allowed:
        trial.comparisons += any(spec.numel for name, spec in trial.case.tensors.items() if name in trial.setup["grad"])
        return
    message = f"{check} is {ours!r}, but should be {theirs!r} ± {allowed:.2g}"
    elements = {"got": np.array([ours]), "expected": np.array([theirs])}
    failure = Failure(
        "mismatch",
        check,
        "finite" if math.isfinite(ours) else "finite against nan",
        message,
        "",
        repr(ours),
        repr(theirs),
        f"{allowed:.3g}",
        elements,
    )
    trial.fail(failure, f'assert abs({got} - {expected}) <= {allowed:.3g}, f"got {{{got}}}, expected {{{expected}}}"')


def roughness(trial: Trial, function: str) -> float:
    """How uncertain the slope of a scalar function is at 0, from noise, a bend or a jump."""
    step, _, _, eps = _differences(trial)
    steps = step * np.array([1, 0.37, 1.9, 4.3])
    try:
        centre, ahead, behind = (
            np.array([float(trial.value(function)(float(h))) for h in hs]) for hs in ([0], steps, -steps)
        )
    except Exception:
        return math.nan
    bend = np.abs(ahead + behind - 2 * centre)[0] / step
    rounding = 32 * eps * abs(centre[0]) / step
    return float(4 * np.ptp((ahead - behind) / (2 * steps)) + 2 * bend + rounding)


def matches_differences(trial: Trial, got: str, function: str, check: str) -> None:
    """The scalar `got` must be the slope of the scalar function `function` at 0."""
    step = _differences(trial).step
    if trial.probe("numeric", f"({function}({step}) - {function}(-{step})) / {2 * step}", "a step beside the case"):
        raise Skipped("a kink, a pole or the edge of the domain")

    def doubt() -> float:
        # A derivative can look smooth across a jump or kink of f itself, as for atan2 at the origin.
        if _step_is_too_long(trial, got, function) or (function != "f" and not roughness(trial, "f") < ROUGH):
            raise Skipped("a kink, a pole or the edge of the domain")
        return roughness(trial, function)

    settle(trial, got, "numeric", check, doubt)


def _step_is_too_long(trial: Trial, got: str, function: str) -> bool:
    """Whether shorter steps see quite another slope, as at log(x + 1e-8) for x = 0, or on a very fine staircase."""
    ours, coarse, f = float(trial.value(got)), float(trial.value("numeric")), trial.value(function)
    step, _, _, eps = _differences(trial)
    for finer in (step * 1e-3, step * 1e-6):
        with contextlib.suppress(Exception):
            ahead, behind = float(f(finer)), float(f(-finer))
            rounding = 1000 * eps * max(abs(ahead), 1) / finer
            if abs((ahead - behind) / (2 * finer) - coarse) > max(abs(ours - coarse), abs(coarse)) / 4 + rounding:
                return True
    return False
