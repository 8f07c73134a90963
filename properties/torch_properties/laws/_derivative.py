"""Derivatives along a line through the inputs, and their test against finite differences.

The inputs move along a drawn direction and the result is weighted into one number, so a derivative of any order, in
either mode, is a derivative of a scalar function of `t`.
"""

import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.dtype import Array
from torch_strategies.value import Recipe, expand

from ._agree import moved
from ._failure import Failure, Skipped
from ._law import Target
from ._paths import Backward, noise, with_gradients
from ._program import Step
from ._trial import Trial
from ._widen import is_narrow

STEP = 1e-6
RELATIVE, ABSOLUTE = 1e-5, 1e-7
JITTERS = 16
_PROJECTIONS: dict[str, Callable[[Array], Array]] = {
    "": lambda array: array,
    "hermitian": lambda array: (array + array.conj().swapaxes(-1, -2)) / 2,
    "lower": np.tril,
    "upper": np.triu,
}


def double_precision_gradients(draw: Draw, target: Target, case: Case) -> Case | None:
    """A law's `prepare` for checks that need every step in float64 or complex128."""
    return None if any(is_narrow(spec.dtype) for spec in case.tensors.values()) else with_gradients(draw, case)


def bind_directions(trial: Trial) -> dict[str, str]:
    """A direction for each input that needs a gradient."""
    directions = {}
    for index, name in enumerate(trial.setup["grad"]):
        spec = trial.case.tensors[name]
        direction = noise(trial, spec.shape, spec.dtype, 100 + index)
        directions[name] = trial.bind(f"{name}_step", direction.holding(_PROJECTIONS[spec.structure](direction.array)))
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
    seed = "    torch.manual_seed(0)\n" * trial.op.is_random(trial.case)
    trial.do(f"def f(t):\n{seed}    r = {call}\n    return {weighted_result(backward, result, 'r')}", "f")


def jitter_range(trial: Trial, expression: str) -> float:
    """How far `expression` varies among points right beside the case. It is large at a kink, and NaN at an edge."""
    steps, seeds = trial.program.needed_for(expression), itertools.count(1, 9)

    def change(step: Step) -> TensorSpec:
        spec = step.spec
        assert spec is not None
        if step.writes[0] not in trial.setup["grad"]:
            return spec
        jitter = _PROJECTIONS[spec.structure](expand(Recipe("normal", next(seeds)), spec.shape, spec.dtype))
        spec = spec.laid_out(spec.layout._replace(expanded=None))
        return moved(spec, spec.array + STEP * jitter)

    # Inputs that share memory are one input, unless each is given its own.
    steps = [_unshared(trial, step) for step in steps]
    try:
        return float(np.ptp([float(trial.program.rerun(steps, expression, change)) for _ in range(JITTERS)]))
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
    allowed = RELATIVE * abs(theirs) + ABSOLUTE
    if not abs(ours - theirs) <= allowed:
        allowed += doubt()
    if not abs(ours - theirs) <= allowed:
        allowed += 2 * jitter_range(trial, got)
    vague = not allowed < 0.1 * abs(theirs) + 1e3 * ABSOLUTE
    if vague and not abs(ours - theirs) > 10 * allowed:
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
    steps = STEP * np.array([1, 0.37, 1.9, 4.3])
    try:
        centre, ahead, behind = (
            np.array([float(trial.value(function)(float(h))) for h in hs]) for hs in ([0], steps, -steps)
        )
    except Exception:
        return math.nan
    bend = np.abs(ahead + behind - 2 * centre)[0] / STEP
    rounding = 32 * np.finfo(float).eps * abs(centre[0]) / STEP
    return float(4 * np.ptp((ahead - behind) / (2 * steps)) + 2 * bend + rounding)


def matches_differences(trial: Trial, got: str, function: str, check: str) -> None:
    """The scalar `got` must be the slope of the scalar function `function` at 0."""
    if trial.attempt("numeric", f"({function}({STEP}) - {function}(-{STEP})) / {2 * STEP}", "a step beside the case"):
        raise Skipped("a kink, a pole or the edge of the domain")
    trial.program.steps[-1] = trial.program.steps[-1]._replace(may_refuse=False)
    settle(trial, got, "numeric", check, lambda: roughness(trial, function))
