"""Which properties apply to a user's function, and how the catalog's laws are fitted to it."""

from dataclasses import replace

from torch_strategies.capability import Capabilities
from torch_strategies.case import Case
from torch_strategies.draw import Draw
from torch_strategies.dtype import float32, float64
from torch_strategies.entry import Op
from torch_strategies.layout import Layout
from torch_strategies.style import Style

from ..compare.tally import Tally
from ..laws import laws
from ..laws._failure import Failed, Skipped
from ..laws._law import Law, Target
from ..laws._paths import with_setup
from ..laws._trial import Trial
from ..laws._widen import is_narrow
from ..worker.jobs import try_case
from . import opcheck
from .claims import Claims, with_constants
from .inputs import STYLE
from .local import LocalLaw
from .subject import reference_of, with_own_seed, with_reference_in_place

# A function that raises under one of these does not claim it.
OPTIONAL = ("forward_ad", "second_order", "vmap", "fake")
_HIGHER = ("forward_ad", "second_order")
# What the reference does too is by design, as with a straight-through gradient, or else a bug in torch and not in the kernel.
_SHARED = ("gradient", "batch", *_HIGHER)
# The modes that try what the user wrote. Meta tensors use the fake rule, and forward mode has its own property.
_MODES = {"fake": "fake", "second_order": "reverse over reverse"}
# Values at which a backward formula overflows.
_STEEP = ("normal", "scaled", "overflow")


def _as_in_models(case: Case, op: Op) -> Case:
    """No lazy negation, which only complex arithmetic makes, and no write into an expanded tensor."""
    changed = {}
    for name, spec in case.tensors.items():
        # These values are at the limits of their dtype, and the limits that count are those of the judgement.
        at_limits = ("offset", "overflow") if op.precision else ("offset",)
        if spec.dtype is float64 and getattr(spec.values, "distribution", "") in at_limits:
            spec = changed[name] = spec.holding(replace(spec, dtype=float32).array)
        layout = spec.layout._replace(neg=False, expanded=None if name in op.mutated(case) else spec.layout.expanded)
        if layout != spec.layout:
            changed[name] = spec.laid_out(layout)
    layouts = {name: value._replace(neg=False) for name, value in case.setup.items() if isinstance(value, Layout)}
    return with_setup(case.with_tensors(changed), **layouts)


def _reference_fails(law: Law, trial: Trial) -> bool:
    reference = reference_of(trial.op)
    failure = reference and try_case(replace(trial.target, op=reference, law=law), trial.case, None, Tally())
    return failure is not None and failure.kind == "mismatch"


def _fitted(law: Law, op: Op, claims: Claims) -> Law:
    def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
        prepared = law.prepare(draw, target, with_constants(case, claims.constants))
        # Nothing obliges a user's function to refuse a sample of the wrong rank.
        if prepared is None or prepared.setup.get("short"):
            return None
        if "grad" in prepared.setup and not (draw.style.ordinary or draw.palette in STYLE.calm_palettes):
            # Only the reference's gradient can say what is right at large values, and float64 is not compared with it.
            if law.name == "gradient" and (not is_narrow(draw.dtype) or "grad_ties" in prepared.setup):
                return None
            if law.name != "gradient":
                prepared = replace(
                    prepared, setup={k: v for k, v in prepared.setup.items() if not k.startswith("grad")}
                )
        return _as_in_models(with_setup(prepared, mode=_MODES[law.name]) if law.name in _MODES else prepared, op)

    def check(trial: Trial) -> None:
        try:
            law.check(trial)
        except Failed as failed:
            if failed.failure.kind == "mismatch" and law.name in _SHARED and _reference_fails(law, trial):
                raise Skipped("the reference does the same") from None
            raise

    def style(given: Style) -> Style:
        chosen = law.style(given)
        if law.name == "fake" and not given.ordinary:
            return replace(chosen, odd_layouts=(1.0,), ranks=(1, 2, 2, 3, 3, 4))
        return replace(chosen, palettes=(*chosen.palettes, _STEEP)) if law.name == "gradient" and op.twin else chosen

    return LocalLaw(**vars(replace(law, check=check, prepare=prepare, style=style)))


def _unclaimed(law: Law, op: Op, has: Capabilities, device: str, on_cpu: bool) -> str | None:
    name = law.name
    reasons = {
        "it takes no gradient": name in ("gradient", *_HIGHER) and "backward" not in has.features,
        "it has no forward-mode rule": name == "forward_ad" and name not in has.features,
        "its backward is not differentiable": name == "second_order" and name not in has.features,
        "it needs a function that computes in float64": name in _HIGHER and (op.precision or float64 not in has.dtypes),
        "it calls no torch.library op": name == "fake" and name not in has.features,
        "there is no accelerator": law.off_cpu and device == "cpu",
        "it is not run on the CPU": law.off_cpu and not on_cpu,
        "the function is random": op.random and not law.covers(op, has),
        "it does not treat the samples of a leading dim apart": name == "batch" and not op.batch,
        "there is no reference, and no float64 result to compare with": name == "reference" and not law.covers(op, has),
        "the function takes no dtype that it can use": not law.covers(op, has),
    }
    return next((why for why, holds in reasons.items() if holds), None)


def targets(op: Op, claims: Claims, names: list[str], device: str, on_cpu: bool) -> tuple[list[Target], dict[str, str]]:
    """The tests to run, and why each other property is skipped."""
    if claims.returned is not None:
        op = with_reference_in_place(op, claims.returned)
    op = replace(
        with_own_seed(op) if claims.random else op,
        random=claims.random,
        precision=claims.precision,
        batch=op.batch if claims.batches else None,
        twin=None if claims.random else op.twin,
    )
    found, skipped = [], {}
    for name in names:
        law, dtypes = opcheck.LAW if name == "opcheck" else laws()[name], claims.dtypes
        entry = replace(op, refusals={"": "the function does not support it"}) if name in OPTIONAL else op
        if name == "gradient" and "reference backward" not in claims.features:
            entry = replace(op, twin=None)
        if name in ("reference", "gradient") and not (entry.twin or claims.widens or dtypes == [float64]):
            dtypes = [dtype for dtype in dtypes if dtype is not float64]
        has = Capabilities(tuple(dtypes), frozenset(claims.features))
        if why := _unclaimed(law, op, has, device, on_cpu):
            skipped[name] = why
        else:
            found.append(Target(entry, _fitted(law, entry, claims), has, device, style=STYLE))
    return found, skipped
