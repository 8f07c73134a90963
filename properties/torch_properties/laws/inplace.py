"""An in-place op equals the out-of-place one cast to self's dtype, and refuses a self that cannot hold the result."""

from dataclasses import replace

from torch_strategies.case import Case
from torch_strategies.choices import weighted
from torch_strategies.draw import Draw
from torch_strategies.dtype import can_cast
from torch_strategies.entry import interchangeable
from torch_strategies.source import module_source
from torch_strategies.torch_private import VERSION

from ._agree import agree
from ._forms import in_place_forms, self_name
from ._law import Law, Target
from ._paths import Backward, agree_in_gradients, expected_gradients, sometimes_with_gradients, with_setup
from ._trial import Trial

OVERWRITTEN = "backward needs a value that was overwritten"
FEATURES = ("inplace", "inplace_function", "inplace_flag")
# Another argument as a view of self.
_OVERLAPS = {"same": "{}", "transposed": "{}.mT", "column": "{}[..., :1]"}
_OVERLAP_TABLE = weighted(("same", 2), ("transposed", 1), ("column", 1))


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    name = self_name(target.op, case)
    # An accelerator may draw in another order in its fused, out-of-place kernel; equal seeds promise nothing across kernels.
    if name is None or (target.device != "cpu" and target.op.is_random(case)):
        return None
    spec = case.tensors[name]
    case = with_setup(case, form=draw.choice([feature for feature in FEATURES if target.has(feature)]))
    if alias := draw.choice(["", *target.op.aliases]):
        case = with_setup(case, alias=alias)
    twins = [other for other, candidate in case.tensors.items() if other != name and interchangeable(spec, candidate)]
    if twins and not target.op.observe and draw.flag(0.25):
        overlap = draw.choice(_OVERLAP_TABLE)
        square = spec.ndim > 1 and spec.shape[-1] == spec.shape[-2]
        fits = {"same": True, "transposed": square, "column": spec.ndim > 0 and target.op.elementwise}[overlap]
        return with_setup(case, overlap=overlap if fits else "same", twin=twins[0])
    # Backward reads the result from self, so with mixed dtypes it rightly sees one that was rounded or has overflowed.
    mixed = target.op.compute_dtype(case) not in (None, spec.dtype)
    return case if mixed else sometimes_with_gradients(draw, target, case)


def _under_alias(trial: Trial) -> str:
    """The chosen in-place form of the chosen alias, if torch has one."""
    alias = trial.setup.get("alias")
    forms = in_place_forms(replace(trial.op, name=alias), trial.case) if alias else {}
    _, function = forms.get(trial.setup["form"], (None, ""))
    owner, _, name = function.rpartition(".")
    return function if function and hasattr(trial.value(owner or "torch.Tensor"), name) else ""


def _in_place_call(trial: Trial, rename: dict[str, str]) -> str:
    case, function = in_place_forms(trial.op, trial.case)[trial.setup["form"]]
    if trial.op.kind != "module":
        function = _under_alias(trial) or function
        return trial.bare_call(rename, case, function=function)
    trial.run("in_place", f"{module_source(trial.op, case)}.train({case.training})", "the constructor")
    return trial.bare_call(rename, case).replace("module", "in_place", 1)


def check(trial: Trial) -> None:
    name, setup = self_name(trial.op, trial.case), trial.setup
    assert name is not None
    spec = trial.case.tensors[name]

    def overlapping(base: str) -> dict[str, str]:
        return {setup["twin"]: _OVERLAPS[setup["overlap"]].format(base)} if "overlap" in setup else {}

    (result,) = trial.leaves(trial.baseline("expected", trial.bare_call(overlapping(name))))
    if "grad" in setup:
        trial.run("target", f"{name}.clone()", "copying self")
    else:
        trial.bind("target", replace(spec, layout=spec.layout._replace(shares="")))
    call = _in_place_call(trial, {name: "target"} | overlapping("target"))
    if result.shape != spec.shape and not trial.op.aliasing:
        return trial.refuses(call, "a self that would have to broadcast")
    if not can_cast(result.dtype, spec.dtype):
        return trial.refuses(call, "a self of a lower kind than the result")
    trial.do(
        f"address, version = target.untyped_storage().data_ptr(), {VERSION.format('target')}", "address", "version"
    )
    if "overlap" in setup or ("grad" not in setup and "expanded" in spec.layout.tags(spec.shape)):
        label = "an in-place call on overlapping memory"
        if trial.attempt("returned", call, label, writes=("target",)):
            trial.comparisons += 1
            return None
    else:
        label = "the in-place call"
        # abs_ and the like say that they do not support a result of another dtype than self.
        trial.do(f"returned = {call}", "returned", "target", check=label, refusable=result.dtype is not spec.dtype)
    trial.require("returned is target", "returning self", "the in-place call does not return self")
    trial.require("target.untyped_storage().data_ptr() == address", "storage of self", "self has moved to new storage")
    cast = trial.run("cast", f"expected.to({spec.dtype})", "casting") if result.dtype is not spec.dtype else "expected"
    agree(trial, trial.observed("target"), trial.observed(cast), label, precision=result.dtype)
    changed = trial.leaves("target")[0].array.tobytes() != spec.array.tobytes()
    if changed:
        trial.require(
            f"{VERSION.format('target')} > version", "version of self", "self's version counter is not bumped"
        )
    backward = Backward.of(trial, cast)
    if expected_gradients(backward, cast):
        # The autograd notes let backward raise when an in-place op has overwritten a value that it needs.
        trial.op = replace(trial.op, refusals={**trial.op.refusals, "modified by an inplace operation": OVERWRITTEN})
        agree_in_gradients(backward, "target", label, refusable=True, precision=result.dtype)


LAW = Law("inplace", check, lambda op, has: any(feature in has.features for feature in FEATURES), prepare, cost=1.3)
